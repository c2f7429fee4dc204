// The axes of a chart: steps or wall time on x, and a linear or logarithmic scale on y.

const TIME_UNITS = [["hours", 3600, 5], ["minutes", 60, 5], ["seconds", 1, 0]];

/** What the curves' steps count: steps, frames, episodes or iterations. */
const stepUnits = (curves) => [...new Set(curves.filter((curve) => curve.step.length).flatMap((curve) => curve.step_unit.split(" or ")))].sort();

function stepsTitle(curves) {
  const units = stepUnits(curves);
  return units.length > 1 ? `${units.join(" or ")} (the runs differ)` : (units[0] ?? "steps");
}

/** Returns the x axis. `unit` is the number of steps or seconds in one unit of the axis. */
export function xAxis(curves, isTimed) {
  if (!isTimed) return { title: stepsTitle(curves), unit: 1, place: (curve) => curve.step, placeStep: (step) => step };
  const longest = Math.max(0, ...curves.map((curve) => curve.seconds.at(-1) ?? 0));
  const [title, unit] = TIME_UNITS.find(([, size, least]) => longest >= size * least);
  const placeStep = (step) => {
    const [{ step: steps, seconds } = { step: [] }] = curves;
    const next = steps.findIndex((logged) => logged >= step);
    if (next <= 0) return steps[next] === step ? seconds[next] / unit : null;
    const share = (step - steps[next - 1]) / (steps[next] - steps[next - 1]);
    return (seconds[next - 1] + share * (seconds[next] - seconds[next - 1])) / unit;
  };
  return { title: `${title} since the start`, unit, place: (curve) => curve.seconds.map((time) => time / unit), placeStep };
}

function minAndMax(values) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) [least, most] = [Math.min(least, value), Math.max(most, value)];
  return [least, most];
}

/** Returns a scale that is logarithmic either side of zero and linear near it, since returns are often negative. */
function symlog(values) {
  const [smallest, largest] = minAndMax(values.filter(Boolean).map(Math.abs));
  const top = Math.ceil(Math.log10(largest));
  const bottom = Math.max(Math.floor(Math.log10(smallest)), top - 4);
  const place = (value) => Math.asinh(value / 10 ** bottom);
  const valueAt = (height) => Math.sinh(height) * 10 ** bottom;
  const [least, most] = minAndMax(values).map(place);
  const span = most - least;
  const digits = span < 1.2 ? [1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9] : span < 7 ? [1, 2, 5] : [1];
  const sizes = Array.from({ length: top - bottom + 1 }, (_, at) => digits.map((digit) => Number(`${digit}e${bottom + at}`))).flat();
  const ticks = [0, ...sizes, ...sizes.map((size) => -size)];
  const ticktext = ticks.map((tick) => `${tick.toLocaleString("en", { maximumSignificantDigits: 2 }).replace("-", "−")} `);
  // Over a narrow range no round number may lie, and the scale would make no difference.
  return span < 0.5 ? null : { place, valueAt, axis: { type: "linear", tickvals: ticks.map(place), ticktext } };
}

/**
 * Returns the y axis, which spans all values or else the `zoom`. The zoom is two values and not two positions on the
 * axis, since the kind of axis depends on the points in view. `valueAt` turns a position into a value.
 */
export function yAxis(curves, marks, isLog, zoom) {
  const drawn = curves.flatMap((curve) => [...curve.value, ...curve.min, ...curve.max, ...(curve.smoothed ?? [])]);
  const values = drawn.concat(marks.map((mark) => mark.value ?? null), zoom ?? []).filter((value) => value !== null);
  const [least, most] = minAndMax(values);
  const identity = (value) => value;
  if (isLog && least > 0 && most > least) {
    const margin = (most / least) ** 0.06;
    const range = (zoom ?? [least / margin, most * margin]).map(Math.log10);
    const dtick = most / least > 1000 ? undefined : most / least > 10 ? "D2" : undefined;
    const placeEdge = (value) => Math.max(value, least / 100);
    return { place: identity, placeEdge, valueAt: (height) => 10 ** height, axis: { type: "log", range, autorange: false, dtick } };
  }
  const { place, valueAt, axis } = (isLog && most > least && symlog(values)) || { place: identity, valueAt: identity, axis: { type: "linear" } };
  let autorangeoptions = {};
  if (least === most && least !== 0) {
    // Plotly gives a constant a range of 1 either way, in which a learning rate reads as zero.
    autorangeoptions = { clipmin: least - Math.abs(least) / 2, clipmax: most + Math.abs(most) / 2 };
  }
  const extent = zoom ? { range: zoom.map(place), autorange: false } : { autorange: true, autorangeoptions };
  return { place, placeEdge: place, valueAt, axis: { ...axis, ...extent } };
}
