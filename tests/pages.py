"""What no page may do, whichever test has opened it."""


def collect_complaints(page, complaints):
    """Script errors, dialogs, and breaches of the content security policy."""
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
    page.on("console", lambda said: "Security" in said.text and complaints.append(said.text))
