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

export function plot(element, traces, { x = {}, y = {}, legend = false } = {}) {
  const axis = { gridcolor: style("line"), zeroline: false, automargin: true };
  const layout = {
    // A constant, so that an update keeps the zoom.
    uirevision: "kept",
    margin: { l: 40, r: 12, t: 10, b: 26 },
    paper_bgcolor: style("card"),
    plot_bgcolor: style("card"),
    font: { color: style("muted"), size: 11, family: getComputedStyle(document.body).fontFamily },
    xaxis: { ...axis, exponentformat: "SI", hoverformat: ",d", ...x },
    yaxis: { ...axis, tickformat: ",~g", ticksuffix: " ", ...y },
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
