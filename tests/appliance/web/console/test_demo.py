"""The whole loop in a real browser, on `exfilwatch demo --serve`."""

import os
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from support.commands import EXFILWATCH
from support.console import PASSWORD, tab
from support.service import PATIENCE

pytestmark = [pytest.mark.process, pytest.mark.system]


@pytest.fixture
def demo(tmp_path):
    # The demo must take no store from the environment.
    environment = os.environ | {
        "TMPDIR": str(tmp_path),
        "EXFILWATCH_DATABASE": f"sqlite:///{tmp_path}/real.db",
    }
    command = [*EXFILWATCH, "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        yield process
        process.kill()


def sign_in_as_a_new_admin(page):
    page.get_by_role("link", name="Users").click()
    page.get_by_role("button", name="Add a user").click()
    page.locator("#user").get_by_label("Name").fill("root")
    page.get_by_label("Role").select_option("admin")
    page.keyboard.press("Enter")
    expect(page.locator("#secret")).to_be_visible()
    page.goto(page.locator("#secret pre").text_content())
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    page.keyboard.press("Enter")
    account = page.get_by_role("button", name="Account of root")
    expect(account).to_be_visible()
    account.click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.get_by_label("Name").fill("root")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")


def label_the_current_row(page):
    """As the guide says to: a tunnel has many names."""
    subject = page.locator(".row[aria-current]").get_attribute("data-subject")
    shown = page.locator(f"[data-previews={subject}]").inner_text()
    page.keyboard.press("e" if int(shown.partition(" in ")[2].split()[0]) >= 60 else "b")
    expect(page.locator(f"#row-{subject}")).to_have_count(0)


def test_a_newcomer_signs_in_labels_sees_the_swap_and_rolls_back(demo, browser, tmp_path):
    with tab(browser, demo.stdout.readline().strip()) as page:
        guide = page.locator("#guide")
        sign_in_as_a_new_admin(page)
        guide.get_by_role("link", name="Open the reviews").click()
        expect(page.locator("#preview")).to_contain_text("Review")
        page.keyboard.press("b")
        expect(guide).to_contain_text("it is a tunnel")
        page.keyboard.press("z")
        expect(page.locator("#toast")).to_contain_text("Undid")
        expect(guide).to_contain_text("label 5 reviews")
        for _ in range(5):
            label_the_current_row(page)
        expect(page.locator(".standing")).to_contain_text("Training")
        expect(page.locator(".standing")).to_contain_text("Model 2")

        guide.get_by_role("link", name="See the new cases").click()
        expect(
            page.locator(".row", has_text="a new model scored earlier queries again").nth(2)
        ).to_be_visible()
        page.get_by_role("link", name="Models").click()
        expect(page.locator("#version-2")).to_contain_text("Current")
        expect(page.locator("#details")).to_contain_text("Recall on held-out labels")
        page.get_by_role("button", name="Roll back").click()
        page.locator("#ask").get_by_role("button", name="Roll back").click()
        expect(page.locator("#version-1")).to_contain_text("Current")
        expect(page.locator(".standing")).to_contain_text("Model 1")
        page.get_by_role("link", name="Audit log").click()
        for action in (
            "root: Model rolled back",
            "exfilwatch: Model swapped",
            "root: Label",
            "Setting changed",
        ):
            expect(page.locator("main")).to_contain_text(action)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(PATIENCE) == 0
    assert list(tmp_path.iterdir()) == []
