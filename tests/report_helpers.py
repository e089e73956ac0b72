"""Checks of a report in Chromium."""

from contextlib import contextmanager
from pathlib import Path

A4_WIDTH = 703  # pixels between the margins
VIEWS = [("screen", 1280), ("screen", 800), ("screen", 360), ("print", A4_WIDTH)]
FIND_FAULTS = """() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const card of document.querySelectorAll(".card")) {
    if (card.scrollWidth > card.clientWidth) faults.push(`cut off: ${card.innerText.slice(0, 40)}`);
  }
  for (const chart of document.querySelectorAll("svg")) {
    const labels = [...chart.querySelectorAll("text")];
    const boxes = labels.map((label) => label.getBoundingClientRect());
    boxes.forEach((a, i) => boxes.slice(0, i).forEach((b, j) => {
      const width = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const height = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (width > 0 && height > Math.min(a.height, b.height) / 4) {
        faults.push(`collide: ${labels[i].textContent} and ${labels[j].textContent}`);
      }
    }));
  }
  return faults;
}"""


@contextmanager
def visiting(browser, path):
    """Opens a report offline. It must ask for nothing else, and cause no message in the console."""
    with browser.new_page(offline=True) as page:
        requests, messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(Path(path).resolve().as_uri())
        assert (len(requests), messages, page.locator("script, img, iframe, a").count()) == (1, [], 0)
        yield page


def find_layout_faults(page) -> list[str]:
    """Figures that are cut off and labels that collide, on a desktop, a tablet, a phone and A4."""
    faults = []
    for media, width in VIEWS:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        faults += [f"{media} {width}: {fault}" for fault in page.evaluate(FIND_FAULTS)]
    return faults
