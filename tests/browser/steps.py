from tests.support.site import PASSWORD


def sign_in(page, url, username, password=PASSWORD):
    page.goto(url)
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    press(page, "Log in")


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def follow(page, link):
    target = page.get_by_role("link", name=link)
    target.wait_for()  # A live page may reload itself before the link is there.
    with page.expect_navigation():
        target.click()
