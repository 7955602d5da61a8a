"""The queue and the page of a case, in a real browser."""

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.store import cases, labels
from support.console import tab

pytestmark = pytest.mark.system


def verdicts(console):
    return [console.write(cases.get, f"c{number}").verdict for number in range(5)]


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_keys_move_label_select_and_undo(filled, browser):
    with tab(browser, filled.pass_of("ana", "analyst")) as page:
        rows = page.locator(".row a")
        expect(page.locator("#preview h2")).to_have_text("d0.com")
        press(page, "e b j u")
        expect(rows).to_have_text(["d2.com", "d4.com"])
        assert verdicts(filled) == ["exfil", "benign", None, "unsure", None]
        press(page, "z z")
        expect(rows).to_have_text(["d1.com", "d2.com", "d3.com", "d4.com"])
        expect(page.locator("#preview h2")).to_have_text("d1.com")
        press(page, "x j j x b")
        expect(rows).to_have_text(["d2.com", "d4.com"])
        assert verdicts(filled) == ["exfil", "benign", None, "benign", None]
        press(page, "/ d e b")
        expect(page.get_by_label("Search")).to_have_value("deb")
        press(page, "Escape z")
        expect(rows).to_have_count(4)
        assert verdicts(filled) == ["exfil", None, None, None, None]
        page.get_by_label("Search").fill("d3")
        press(page, "Enter")
        expect(page.locator("#filtered")).to_be_visible()
        expect(page.locator("#preview h2")).to_have_text("d3.com")
        press(page, "Enter")
        expect(page.locator("h1")).to_have_text("d3.com")


def test_a_label_from_someone_else_is_never_silently_replaced(filled, browser):
    with tab(browser, filled.pass_of("ana", "analyst")) as page:
        expect(page.locator("#preview h2")).to_have_text("d0.com")
        filled.write(labels.add, "c0", "exfil", "bo")
        expect(page.locator(".row")).to_have_count(4)
        press(page, "b")  # meant for the row that has just gone
        expect(page.locator("#toast")).to_contain_text("Choose a row")
        page.goto(f"{filled.url}/cases/c0")
        press(page, "b")
        expect(page.locator("#ask")).to_contain_text("bo labelled d0.com exfil")
        page.get_by_role("button", name="Keep theirs").click()
        assert verdicts(filled) == ["exfil", None, None, None, None]
        press(page, "b")
        page.get_by_role("button", name="Replace").click()
        expect(page.locator(".title")).to_contain_text("Labelled benign")
        press(page, "u")
        expect(page.locator(".title")).to_contain_text("Labelled unsure")
        press(page, "z z")
        expect(page.locator(".title")).to_contain_text("Labelled exfil")


def test_part_of_a_case_is_labelled_and_a_draft_outlasts_updates(filled, browser):
    with tab(browser, filled.pass_of("ana", "analyst")) as page:
        page.goto(f"{filled.url}/cases/c0")
        page.locator("textarea").fill("half a thought")
        page.get_by_role("button", name="Part of it").click()
        page.get_by_label("10.0.0.2").check()
        page.get_by_label("Only names under").fill("a.leak.com")
        page.locator("#narrow").get_by_role("button", name="Benign").click()
        expect(page.locator("#narrow [role=alert]")).to_contain_text("no query from 10.0.0.2")
        page.get_by_label("Only names under").fill("b.leak.com")
        page.locator("#narrow").get_by_role("button", name="Benign").click()
        expect(page.locator("#activity")).to_contain_text("labelled it benign for 10.0.0.2 under b.leak.com")
        page.get_by_role("button", name="Withdraw").click()
        expect(page.locator("#activity")).to_contain_text("withdrew the label for 10.0.0.2")
        page.get_by_role("button", name="Comment").click()
        expect(page.locator("#activity .said")).to_have_text("half a thought")
        assert verdicts(filled)[0] is None
