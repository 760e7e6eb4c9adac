"""Study files, and the loading, validation and splitting of their loans."""
