"""A headless Firefox from conda-forge."""

import os
from contextlib import contextmanager

from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.common.by import By

from berth_cli.sandbox.programs import install

# Firefox's package does not name the libraries and fonts that it needs.
_PACKAGES = ("firefox", "geckodriver", "gtk3", "alsa-lib", "fonts-conda-forge")


class Browser(Firefox):
    def find(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Read in one step, as the page may change between two. One that is being left has none."""
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText)"
        return [" ".join(text.split()) for text in self.execute_script(script, selector) or ()]

    def text(self, selector="main"):
        return " ".join(self.texts(selector))

    def press(self, *keys):
        self.switch_to.active_element.send_keys(*keys)

    def prefer(self, scheme):
        with self.context(self.CONTEXT_CHROME):
            script = (
                "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', arguments[0])"
            )
            self.execute_script(script, ["dark", "light"].index(scheme))


@contextmanager
def firefox(home):
    programs = install(*_PACKAGES)
    options = FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(programs / "FirefoxApp" / "firefox")
    # With no names and no proxy, Firefox reaches only the address that a test gives it.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("fission.autostart", False)  # fewer processes to start
    env = os.environ | {
        "HOME": str(home),
        "LD_LIBRARY_PATH": str(programs.parent / "lib"),
        "FONTCONFIG_PATH": str(programs.parent / "etc" / "fonts"),
    }
    service = FirefoxService(str(programs / "geckodriver"), service_args=["--allow-system-access"], env=env)
    with Browser(options, service) as browser:
        browser.set_window_size(1280, 900)
        yield browser
