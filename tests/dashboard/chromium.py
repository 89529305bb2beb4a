"""A real browser, without the parts that a test has no use for."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.needs import missing

#: The first has no windows to draw, so it is the quickest.
PROGRAMS = "chromium-headless-shell", "chromium", "chromium-browser"
UNWANTED_FEATURES = [
    # Pages that each window loads unseen, for two thirds of the cost of opening it.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton",
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
    # From Playwright's own list, which this one replaces.
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades",
    "LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding",
    "PreconnectToSearch",
]
QUIET = [
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
    "--process-per-site",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCREEN = {"width": 1024, "height": 680}


@contextmanager
def chromium():
    """While it is open, Playwright's event loop keeps this thread from running any other."""
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        missing("install chromium-headless-shell or chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch_persistent_context(
            "", executable_path=program, args=QUIET, viewport=SCREEN, reduced_motion="reduce"
        )
