"""Download the public data files that the tests use. Each has a pinned URL and SHA-256 hash.

Usage: python tests/fetch_data.py OUTPUT_DIRECTORY
"""

import shutil
import sys
from pathlib import Path

from xaihelpers.data.sources import TAIWAN_SHA256, TAIWAN_URL, fetch_public_file
from xaihelpers.stability.datasets import DATASETS, fetch_dataset_file

HMEQ_URL = (
    "https://raw.githubusercontent.com/sassoftware/python-sasctl/"
    "5e00f430ae34d8d07ddc22fe751d42cef7607335/examples/data/hmeq.csv"
)
HMEQ_SHA256 = "887ec7a0a4462fd6b40362099bb7a5cdf86da4c9b008083e820ac0d098c9fade"

if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    (output_directory / "benchmark25").mkdir(parents=True, exist_ok=True)
    shutil.copy(fetch_public_file("taiwan.xls", TAIWAN_URL, TAIWAN_SHA256), output_directory)
    shutil.copy(fetch_public_file("hmeq.csv", HMEQ_URL, HMEQ_SHA256), output_directory)
    for name in DATASETS:
        shutil.copy(fetch_dataset_file(name), output_directory / "benchmark25")
