"""`python browse.py CHROMIUM PAGE SCREENSHOT` prints what a browser makes of a page, as JSON."""

import json
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

DRAWN = """charts => charts.map(svg => ({
  width: svg.getBoundingClientRect().width,
  curves: [...svg.querySelectorAll('path[clip-path]')]
    .map(path => path.getBoundingClientRect())
    .filter(box => box.width > 100 && box.height > 20).length,
  words: [...svg.querySelectorAll('text')].map(text => text.textContent),
}))"""

if __name__ == "__main__":
    chromium, file, screenshot = sys.argv[1:]
    requests, messages = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: messages.append(str(message)))
        page.goto(Path(file).as_uri(), wait_until="networkidle")
        page.screenshot(path=screenshot, full_page=True)
        seen = {
            "text": page.inner_text("body"),
            "injected": page.locator("img, script, iframe").count(),
            "charts": page.eval_on_selector_all("figure svg", DRAWN),
        }
    print(json.dumps(seen | {"requests": requests, "messages": messages}))
