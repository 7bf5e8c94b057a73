"use strict";

const REFRESH_MS = 3000;

function element(tag, parent, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function layout(own) {
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true };
  return {
    margin: { l: 8, r: 8, t: 12, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("--faint"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--ink") } },
    legend: { orientation: "h", traceorder: "normal", yanchor: "bottom", y: 1.02 },
    hovermode: "x unified",
    dragmode: matchMedia("(pointer: coarse), (max-width: 600px)").matches ? false : "zoom", // A swipe must scroll.
    uirevision: "kept", // A refresh leaves the reader's zoom alone.
    ...own,
    xaxis: { ...axis, ...(own.xaxis ?? { title: { text: "steps" } }) },
    yaxis: { ...axis, ...own.yaxis },
  };
}

const plots = new Map();
let isOver = false;

function drawAnswer(answer, parent) {
  const cards = element("div", parent, "", "answers");
  const verdict = element("div", cards, "", "verdict");
  verdict.dataset.verdict = answer.verdict;
  element("p", verdict, answer.run ? `${answer.run}: is it getting better?` : "Is it getting better?", "question");
  element("strong", verdict, answer.verdict);
  element("p", verdict, answer.grounds);
  const model = element("div", cards);
  element("p", model, "The model to ship", "question");
  element("code", model, answer.path);
  element("p", model, answer.model);
}

function drawSection(section, parent) {
  element("h2", parent, section.title);
  section.answers.forEach((answer) => drawAnswer(answer, parent));
  const facts = element("dl", parent);
  for (const [name, value] of section.facts) {
    const fact = element("div", facts);
    element("dt", fact, name);
    element("dd", fact, value);
  }
  section.warnings.forEach((warning) => element("p", parent, warning, "warning"));
  const grid = element("div", parent, "", "charts");
  return section.charts.map((chart) => {
    const figure = element("figure", grid, "", chart.is_wide ? "wide" : "");
    element("h3", figure, chart.title);
    element("p", figure, chart.note);
    const key = JSON.stringify([section.title, chart.title, chart.is_stat]);
    plots.set(key, figure.appendChild(plots.get(key) ?? element("div", figure, "", "plot")));
    return [plots.get(key), chart];
  });
}

function draw(content) {
  document.title = `${content.title} · training report`;
  document.querySelector("h1").textContent = content.title;
  document.getElementById("state").textContent = content.state;
  isOver = content.is_over;
  const main = document.querySelector("main");
  main.style.minHeight = `${main.offsetHeight}px`; // The page keeps its place while it is rebuilt.
  main.replaceChildren();
  if (!content.sections.length) {
    element("h2", main, "No game has played yet.");
  }
  // Plots are sized once the whole grid stands.
  for (const [plot, chart] of content.sections.flatMap((section) => drawSection(section, main))) {
    const entries = chart.layout.showlegend ? chart.data.filter((trace) => trace.name) : [];
    const lines = entries.flatMap((trace) => trace.name.split("<br>")).length;
    plot.style.setProperty("--legend-lines", lines); // On a phone each takes a line of its own.
    Plotly.react(plot, chart.data, layout(chart.layout), { responsive: true, displayModeBar: false });
  }
  main.style.minHeight = "";
}

async function refresh() {
  try {
    draw(await (await fetch("content.json")).json());
  } catch {
    if (!isOver) {
      document.getElementById("state").textContent = "The trainer does not answer. This is the last that it showed.";
    }
  }
  // Timed from the answer, so that requests never pile up in a busy trainer.
  setTimeout(refresh, REFRESH_MS);
}

const first = JSON.parse(document.getElementById("content").textContent);
draw(first);
if (first.live) {
  setTimeout(refresh, REFRESH_MS);
}
