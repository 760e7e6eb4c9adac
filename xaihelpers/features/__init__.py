"""Pipeline steps that encode raw columns as model inputs and select among those inputs."""
