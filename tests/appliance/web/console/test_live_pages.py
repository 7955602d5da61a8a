"""Pages that change while someone is using them, in a real browser."""

import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from exfilwatch.appliance.store import allowed, audit, blocks, cases, labels, schema, users
from exfilwatch.appliance.store.blocks import Block
from support.blocking import FAILS, FREE, WORKS, Desk
from support.console import PASSWORD, PHONE, tab
from support.outputs import store_status
from support.stored import case_and_evidence

pytestmark = pytest.mark.system


def update(page):
    """What the page does by itself every few seconds."""
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def give_password(console, name):
    with console.stranger() as client:
        link = console.write(users.new_link, name, "test")
        client.post("/login", data={"link": link, "password": PASSWORD, "again": PASSWORD})


def sign_in(page, name, password=PASSWORD):
    expect(page.locator("h1")).to_have_text("Sign in")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    button(page, "Sign in").click()


def test_an_action_applies_to_the_row_that_its_question_named(console, browser):
    now = time.time()
    for name in ("a.com", "b.com", "c.com"):
        console.write(blocks.put, Block(name, "c0", "bo", "", now, now + 999, False))
        console.write(allowed.add, name, "", "bo")
        console.write(users.new_token, name, "metrics", "bo")
    lists = [
        ("/blocks", "Unblock", blocks.remove, [], blocks.listed),
        ("/allow-list", "Remove", allowed.remove, ["bo"], allowed.added),
        ("/users", "Revoke", users.revoke_token, ["bo"], users.tokens),
    ]
    with tab(browser, console.pass_of("root", "admin")) as page:
        for path, action, remove, more, listed in lists:
            page.goto(console.url + path)
            button(page.locator("main"), action).nth(1).click()
            expect(page.locator("#ask")).to_contain_text("b.com")
            console.write(remove, "a.com", *more)
            update(page)
            button(page.locator("#ask"), action).click()
            expect(page.locator("#toast")).to_be_visible()
            (left,) = console.write(listed)
            assert "c.com" in left, path


def test_the_cursor_follows_focus_and_is_where_it_was_after_a_case(filled, browser):
    cursor = ".row[aria-current] a"
    with tab(browser, filled.pass_of("ana", "analyst")) as page:
        page.locator("#row-c3 a").focus()
        page.keyboard.press("u")
        expect(page.locator(".row")).to_have_count(4)
        assert filled.write(cases.get, "c3").verdict == "unsure"

        page.goto(f"{filled.url}/?view=all")
        for way_back in (page.go_back, lambda: page.keyboard.press("q")):
            page.locator("#row-c2 a").click()
            expect(page.locator("h1")).to_have_text("d2.com")
            page.wait_for_load_state()
            way_back()
            expect(page.locator(cursor)).to_have_text("d2.com")
            expect(page.locator(".tabs [aria-current]")).to_have_text("All")

        page.goto(filled.url)
        page.locator("#row-c1 .why").click()
        filled.write(labels.add, "c1", "exfil", "bo")
        update(page)
        page.keyboard.press("j")
        expect(page.locator(cursor)).to_have_text("d2.com")


def test_the_cursor_goes_on_to_rows_that_come_after_the_last_is_labelled(console, browser):
    case, evidence = case_and_evidence()
    console.write(cases.save, case, evidence)
    with tab(browser, console.pass_of("ana", "analyst")) as page:
        expect(page.locator("#preview h2")).to_have_text("leak.com")
        console.write(cases.save, replace(case, id="next", domains=["next.com"]), evidence)
        page.keyboard.press("u")
        expect(page.locator(".row[aria-current] a")).to_have_text("next.com")


def test_typed_text_outlasts_banners_new_clients_and_the_end_of_a_session(filled, browser):
    case, evidence = case_and_evidence()
    filled.write(users.add, "ana", "analyst", "test")
    give_password(filled, "ana")
    store_status(filled.database)
    with tab(browser, filled.pass_of("ana", "analyst")) as page:
        page.goto(f"{filled.url}/cases/c0")
        button(page, "Part of it…").click()
        page.get_by_label("10.0.0.2").check()
        newcomer = replace(evidence[0], client="10.0.0.9")
        filled.write(cases.save, replace(case, id="c0"), [newcomer, *evidence])
        update(page)
        expect(page.locator("#clients label")).to_have_count(3)
        expect(page.locator("#clients label:has(:checked)")).to_have_text(["10.0.0.2"])
        page.keyboard.press("Escape")

        page.locator("textarea").fill("half a")
        store_status(filled.database, problems=["the webhook fails"])
        update(page)
        expect(page.locator("#problems")).to_contain_text("The webhook fails")
        page.keyboard.type(" thought")
        sessions = schema.credentials.delete().where(schema.credentials.c.kind == "session")

        def end_the_session(route):
            """No sooner, or the page's own update could find out first and leave before the click."""
            filled.write(lambda connection: connection.execute(sessions))
            route.continue_()

        page.route("**/api/comments", end_the_session, times=1)
        button(page, "Comment").click()
        sign_in(page, "ana")
        expect(page.locator("textarea")).to_have_value("half a thought")
        button(page, "Comment").click()
        expect(page.locator("#activity .said")).to_have_text("half a thought")
        page.reload()
        expect(page.locator("textarea")).to_have_value("")


def test_a_password_is_typed_twice_confirmed_and_forgotten_on_cancel(console, browser):
    console.write(users.add, "ana", "analyst", "test")
    give_password(console, "ana")
    new = "another long password"
    with tab(browser, console.pass_of("ana", "analyst")) as page:
        page.get_by_label("Account of ana").click()
        page.get_by_label("Current password").fill(PASSWORD)
        button(page, "Cancel").click()
        expect(page.get_by_label("Current password")).to_have_value("")
        page.get_by_label("Account of ana").click()
        page.get_by_label("Current password").fill(PASSWORD)
        page.get_by_label("New password").fill(new)
        page.get_by_label("The same again").fill(new + "x")
        button(page, "Change password").click()
        expect(page.locator("#account [role=alert]")).to_contain_text("differ")
        page.get_by_label("The same again").fill(new)
        button(page, "Change password").click()
        expect(page.get_by_role("status")).to_contain_text("Your password is changed")
        sign_in(page, "ana", new)
        expect(page.locator("h1")).to_have_text("Queue")


def test_a_page_that_is_no_longer_allowed_says_so(console, browser):
    console.write(users.add, "other", "admin", "test")
    with tab(browser, console.pass_of("root", "admin")) as page:
        page.goto(f"{console.url}/users")
        console.write(users.set_role, "root", "analyst", "other")
        expect(page.locator("h1")).to_have_text("Not allowed")


def test_a_case_says_when_its_block_is_refused_has_failed_and_is_in_force(console, browser, tmp_path):
    desk = Desk(console.database, tmp_path)
    desk.start(reload=FAILS)
    with tab(browser, console.pass_of("ana", "analyst")) as page:
        with desk.serving():
            page.goto(f"{console.url}/cases/a")
            button(page, "Block…").click()
            expect(page.locator("#block")).to_contain_text("Will be blocked")
            desk.targets = [FREE._replace(refusal="others use it")]
            button(page, "Block").click()
            expect(page.locator("#block .chip")).to_have_text("Refused")
            button(page, "Cancel").click()
            desk.targets = [FREE]
            button(page, "Block…").click()
            page.locator("#block").get_by_label("Comment").fill("ticket 12")
            button(page, "Block").click()
            expect(page.locator("#toast.bad")).to_contain_text("has failed")
            expect(page.locator(".title")).to_contain_text("Block failed")
            expect(page.locator("#problems")).to_contain_text("blocks are out of date")
        desk.start(reload=WORKS)
        desk.tick_until(lambda _: desk.marked)
        update(page)
        expect(page.locator(".title")).to_contain_text("Blocked")
        expect(page.locator("#activity")).to_contain_text("ana asked to block t.shop.com")
        page.goto(console.url)
        expect(page.locator("#row-a .why")).to_have_text("Blocked by ana: ticket 12")


def test_long_names_and_old_times_fit_every_width(console, browser):
    user = "w" * 64
    case, evidence = case_and_evidence()
    client = ".".join(["w" * 60] * 4)
    old = replace(case, id="old", clients=[client, "10.0.0.1"], first=1e9, last=1e9)
    console.write(cases.save, old, [replace(evidence[0], client=client)])
    console.write(labels.add, "old", "unsure", user, clients=[client])
    console.write(blocks.put, Block(client[:200], "old", user, user, 1e9, 2e9, False))
    console.write(allowed.add, "leak.com", user, user)
    console.write(users.new_token, user, "metrics", user)
    console.write(audit.add, user, "signed in", client)
    with tab(browser, console.pass_of(user, "admin")) as page:
        expect(page.locator(".row time")).to_have_text("9 Sep 2001 01:46")
        for width in (PHONE["width"], 800):
            page.set_viewport_size(PHONE | {"width": width})
            for path in (
                "/",
                f"/?client={client}",
                "/cases/old",
                "/blocks",
                "/allow-list",
                "/users",
                "/audit",
            ):
                page.goto(console.url + path)
                assert page.evaluate("document.documentElement.scrollWidth") <= width, path
                assert page.locator(".side").evaluate("side => side.scrollWidth <= side.clientWidth"), path
