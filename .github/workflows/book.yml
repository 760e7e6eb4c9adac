name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      # With these files, the tests that the recorded results are current are not skipped.
      - run: make data DATA="$RUNNER_TEMP/data"
      # This builds the book, and runs every notebook under nbval.
      - run: XAIHELPERS_DATA="$RUNNER_TEMP/data" make test
      # The published book is built on real loans.
      - run: make book STUDY=taiwan
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/taiwan

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
