"""The console, called in this process or on a real server, and people signed in to it."""

import re
import shutil
from contextlib import closing, contextmanager

import httpx
import pytest
from argon2.profiles import CHEAPEST
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from exfilwatch.appliance.service import http
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import users
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console.app import create_app
from exfilwatch.appliance.web.console.passwords import Hasher
from support.service import PATIENCE

PASSWORD = "correct horse battery"
LAPTOP = {"width": 1366, "height": 800}
PHONE = {"width": 390, "height": 844}
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Console:
    def __init__(self, database, url):
        self.database = database
        self.url = url

    def write(self, function, *arguments, **named):
        """Call one of the store's functions."""
        with self.database.writing() as connection:
            return function(connection, *arguments, **named)

    def stranger(self, **options):
        return httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE, **options)

    def pass_of(self, name, role):
        if not self.write(users.get, name):
            self.write(users.add, name, role, "test")
        return self.url + users.link_path(self.write(users.new_pass, name))

    def user(self, name="ana", role="analyst"):
        """A client with a session, and the token that pages send."""
        client = self.stranger()
        page = client.get(self.pass_of(name, role), follow_redirects=True)
        client.headers["X-CSRF-Token"] = re.search(r'id="csrf" value="(\w+)"', page.text)[1]
        return client

    def token(self, scope):
        secret = self.write(users.new_token, scope, scope, "test")
        return self.stranger(headers={"Authorization": f"Bearer {secret}"})


class _InProcess(Console):
    def __init__(self, database, folder):
        super().__init__(database, "http://127.0.0.1:8053")  # only a name: no socket is opened
        self._app = create_app(database, Settings(), Hasher(CHEAPEST), folder)

    def stranger(self, **options):
        return TestClient(self._app, self.url, follow_redirects=False, **options)


@contextmanager
def in_process(folder):
    """With a store of its own, no service behind it, and cheap password hashes."""
    with closing(Database.create(folder)) as database:
        yield _InProcess(database, folder)


@contextmanager
def serving(folder, **settings):
    """On a real server, with a store of its own and no service behind it."""
    database = Database.create(folder)
    with http.serving(database, Settings(listen="127.0.0.1:0", **settings), folder) as url:
        yield Console(database, url)
    database.close()


@contextmanager
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextmanager
def tab(browser, address, **options):
    """It must end with no script error, no breach of the content security policy and no server error."""
    complaints = []
    with browser.new_context(viewport=LAPTOP, **options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda said: "Security Policy" in said.text and complaints.append(said.text))
        page.on("response", lambda answer: answer.status >= 500 and complaints.append(answer.url))
        page.goto(address)
        yield page
    assert complaints == []
