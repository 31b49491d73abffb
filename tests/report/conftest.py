import os
import shutil

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,1000",
]


class Browser:
    """A report as its reader sees it."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, report):
        """Load a page, and check that it has no error and that every picture in it loads."""
        self.driver.get(report.absolute().as_uri())
        broken = self.driver.execute_script(
            """return Promise.all([...document.images].map((image) => {
                image.loading = "eager";
                return image.decode().then(() => null, () => image.src);
            }))"""
        )
        assert not any(broken) and not self.driver.get_log("browser")
        return self

    def each(self, selector, expression="node.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return self.driver.execute_script(script, selector)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def choose(self, menu, text):
        self.find(
            f"#{menu} option:nth-child({self.each(f'#{menu} option').index(text) + 1})"
        ).click()

    def rows(self, selector):
        return self.each(f"{selector} tr:has(td)", "[...node.cells].map((td) => td.textContent)")

    @property
    def names(self):
        return self.each("#cards h3 span")


@pytest.fixture(scope="session")
def browser():
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("chromium and chromedriver are not on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Browser(driver)
