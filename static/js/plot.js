// What every Plotly chart shares: colours from the style sheet, a plain layout, and safe labels.

const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const colour = (number, alpha = 1) => {
  const hex = style(`colour-${number % 8}`);
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${red},${green},${blue},${alpha})`;
};

/** Plotly reads some HTML in labels, and `%{...}` in hover text. */
export function asText(label, most = 60) {
  const short = label.length > most ? `${label.slice(0, most - 1)}…` : label;
  return short.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A labelled line across the chart, at a step or at a value. The label is on the side towards `middle`. */
function markShape({ step, value, label }, number, middle) {
  const where = step === undefined
    ? { xref: "paper", x0: 0, x1: 1, y0: value, y1: value }
    : { yref: "paper", y0: 0, y1: 1, x0: step, x1: step };
  const place = step === undefined
    ? { textposition: "start", xanchor: "left" }
    : { textposition: "end", xanchor: step < middle ? "left" : "right" };
  return {
    type: "line",
    ...where,
    line: { color: style("muted"), width: 1, dash: "dash" },
    // Each a line lower than the one before, since they may be close together.
    label: { text: "<br>".repeat(step === undefined ? 0 : number % 8) + asText(label, 32), textangle: 0, yanchor: "top", ...place },
  };
}

export function plot(element, traces, { x = {}, y = {}, legend = false, marks = [] } = {}) {
  const axis = { gridcolor: style("line"), zeroline: false, automargin: true };
  const steps = [...traces.flatMap((trace) => [trace.x[0], trace.x.at(-1)]), ...marks.map((mark) => mark.step)].filter(Number.isFinite);
  const middle = (Math.min(...steps) + Math.max(...steps)) / 2;
  const layout = {
    // A constant, so that an update keeps the zoom.
    uirevision: "kept",
    margin: { l: 40, r: 12, t: 10, b: 26 },
    paper_bgcolor: style("card"),
    plot_bgcolor: style("card"),
    font: { color: style("muted"), size: 11, family: getComputedStyle(document.body).fontFamily },
    xaxis: { ...axis, exponentformat: "SI", hoverformat: ",d", ...x },
    yaxis: { ...axis, tickformat: ",~g", ticksuffix: " ", ...y },
    shapes: marks.map((mark, number) => markShape(mark, number, middle)),
    hovermode: "closest",
    showlegend: legend,
    legend: { orientation: "h", x: 0, y: -0.2, yanchor: "top", traceorder: "normal" },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtons: [["toImage", "autoScale2d"]],
  };
  return Plotly.react(element, traces, layout, config);
}
