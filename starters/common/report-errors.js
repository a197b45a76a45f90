// Sends a page's errors to the server's log. The server adds it to pages if REPORT_ERRORS is 1.
(() => {
  const REPORT_MAX = 4000;
  let reportsLeft = 20;

  /** @param {unknown} value */
  function describe(value) {
    if (!(value instanceof Error)) return String(value);
    const stack = value.stack ?? "";
    return stack.startsWith(String(value)) ? stack : `${value}\n${stack}`;
  }

  /** @param {string} text */
  function report(text) {
    if (reportsLeft-- <= 0) return;
    const body = `${text}\non the page ${location.pathname}`.replaceAll(location.origin, "");
    navigator.sendBeacon("/report-errors", body.slice(0, REPORT_MAX));
  }

  /** @param {ErrorEvent} event */
  function onError({ target, error, message, filename, lineno }) {
    if (target instanceof Element) {
      report(`Failed to load ${target.getAttribute("src") ?? target.getAttribute("href")}`);
    } else {
      report(`${describe(error ?? message)}\nat ${filename}:${lineno}`);
    }
  }

  addEventListener("error", onError, true);
  addEventListener("unhandledrejection", (event) => report(describe(event.reason)));
  const log = console.error;
  console.error = (...values) => {
    report(values.map(describe).join(" "));
    log(...values);
  };
})();
