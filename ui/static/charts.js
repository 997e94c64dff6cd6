// Each refresh brings one point of each chart. The history is kept here.

/** The charts span this long, once the page has been open for as long. */
const spanMS = 5 * 60_000;

/** @type {WeakMap<Element, {time: number, value: number}[]>} */
const histories = new WeakMap();

export function drawCharts() {
  const now = Date.now();
  for (const chart of document.querySelectorAll(".chart")) {
    const points = (histories.get(chart) ?? []).filter((point) => point.time > now - spanMS);
    points.push({ time: now, value: Number(chart.getAttribute("data-value")) });
    histories.set(chart, points);

    const top = Math.max(Number(chart.getAttribute("data-max")), ...points.map((point) => point.value)) || 1;
    const span = Math.max(now - points[0].time, 30_000);
    const x = (/** @type {number} */ time) => 100 - (100 * (now - time)) / span;
    const line = points.map((point) => `${x(point.time)},${100 - (100 * point.value) / top}`).join(" ");
    chart.querySelector(".line")?.setAttribute("d", `M${line} h0`);
    chart.querySelector(".area")?.setAttribute("d", `M${x(points[0].time)},100 ${line} V100 Z`);
  }
}
