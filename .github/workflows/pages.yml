# Publishes the course. In the repository's settings, set the source of Pages to "GitHub Actions",
# then run this workflow from the Actions tab whenever the site should change.
name: Pages
on: workflow_dispatch
permissions:
  contents: read
concurrency: pages
jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install uv
      - run: uv run --isolated --group homework nbgrader generate_assignment case-studies
        working-directory: homework
      - run: uv run python scripts/build_site.py "$RUNNER_TEMP/site" homework/release/case-studies
      - uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/site
  deploy:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
