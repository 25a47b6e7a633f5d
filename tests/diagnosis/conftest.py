import pytest


@pytest.fixture
def page(browser):
    """On a clock that the test can move on. A script error or a dialog fails the test."""
    complaints = []
    with browser.new_page() as page:
        page.clock.install()
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
        page.on("console", lambda said: "Security" in said.text and complaints.append(said.text))
        yield page
    assert complaints == []
