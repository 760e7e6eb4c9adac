import hashlib

import xaihelpers as xh


def test_provenance_includes_file_name_and_hash_but_no_directory(study_factory, tmp_path):
    provenance = xh.provenance(study_factory(lambda table: table.a))
    expected_digest = hashlib.sha256((tmp_path / "loans.csv").read_bytes()).hexdigest()
    assert provenance["Loan file"] == f"loans.csv, SHA-256 {expected_digest}"
    assert not provenance.str.contains(str(tmp_path), regex=False).any()
