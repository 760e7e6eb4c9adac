// Evaluated in a page with print media emulated. Returns hidden, clipped or low-contrast content.
() => {
  const MAX_TEXT_CHANNEL_VALUE = 120;
  const defects = [];
  const article = document.querySelector("article") ?? document.body;

  const reportDefect = (kind, element) => {
    defects.push(`${kind}: ${element.textContent.trim().slice(0, 120)}`);
  };
  const hasLowContrast = (element) => {
    const rgbChannels = getComputedStyle(element).color.match(/[\d.]+/g).slice(0, 3);
    return element.checkVisibility() && Math.min(...rgbChannels) > MAX_TEXT_CHANNEL_VALUE;
  };

  for (const element of article.querySelectorAll("table, .cell_output img")) {
    if (!element.checkVisibility()) {
      reportDefect("hidden in print", element);
    } else if (element.getBoundingClientRect().right > innerWidth + 1) {
      reportDefect("clipped in print", element);
    }
  }
  const textElements = [...article.querySelectorAll("p, td, th, li, h2")];
  const lowContrastElement = textElements.find(hasLowContrast);
  if (lowContrastElement) reportDefect("low contrast in print", lowContrastElement);
  return defects;
}
