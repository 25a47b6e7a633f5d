import pytest


@pytest.fixture
def open_file(browser):
    """Opens a report from disk, and fails the test on any error, dialog or request."""
    pages, complaints = [], []

    def open_page(path, **options):
        page = browser.new_page(**options)
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
        page.on("console", lambda said: complaints.append(said.text))
        allowed = (path.as_uri(), "data:")
        page.on("request", lambda r: r.url.startswith(allowed) or complaints.append(r.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
