"use strict";

const REFRESH_MS = 3000;
const SILENT = "The trainer does not answer. This is the last that it showed.";

// A description of an element. `content` is its text or its children, and `key` tells it from siblings of its kind.
function node(tag, className, content, key = "", finish = () => {}) {
  return { id: JSON.stringify([tag, className, key]), tag, className, content, finish };
}

// Changes only what differs, so that a refresh keeps the reader's selection, zoom and place.
function update(element, content) {
  if (typeof content === "string") {
    if (element.textContent !== content) {
      element.textContent = content;
    }
    return;
  }
  const wanted = new Map();
  for (const child of content.filter(Boolean)) {
    let id = child.id;
    while (wanted.has(id)) {
      id += "+";
    }
    wanted.set(id, child);
  }
  const present = new Map([...element.children].map((child) => [child.nodeId, child]));
  present.forEach((child, id) => wanted.has(id) || child.remove());
  [...wanted].forEach(([id, { tag, className, content, finish }], place) => {
    const child = present.get(id) ?? Object.assign(document.createElement(tag), { className, nodeId: id });
    if (element.children[place] !== child) {
      element.insertBefore(child, element.children[place] ?? null);
    }
    if (content !== null) {
      update(child, content);
    }
    finish(child);
  });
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

function drawPlot(plot) {
  const chart = plot.chart;
  const drawn = JSON.stringify([chart, plot.clientWidth]);
  if (plot.drawn !== drawn) {
    plot.drawn = drawn;
    const entries = chart.layout.showlegend ? chart.data.filter((trace) => trace.name) : [];
    const lines = entries.flatMap((trace) => trace.name.split("<br>")).length;
    plot.style.setProperty("--legend-lines", lines); // On a phone each takes a line of its own.
    Plotly.react(plot, chart.data, layout(chart.layout), { responsive: true, displayModeBar: false });
  }
}

// A sentence in which `backticks` mark a command.
function sentence(className, text) {
  const parts = text.split(/`([^`]+)`/).map((part, place) => node(place % 2 ? "kbd" : "span", "", part));
  return text && node("p", className, parts);
}

function progressRow(row) {
  const bar = node("progress", "", null, "", (element) => (element.value = row.share));
  const cells = [node("span", "name", row.name), row.share === null ? node("span", "", "") : bar];
  return node("div", "", [...cells, node("span", "steps", row.steps), node("span", "left", row.left)], row.name);
}

function answerCards(answer) {
  const question = answer.run ? `${answer.run}: is it getting better?` : "Is it getting better?";
  const verdict = [
    node("p", "question", question),
    node("strong", "", answer.verdict),
    sentence("", answer.grounds),
    sentence("judging", answer.judging),
  ];
  const model = [
    node("p", "question", answer.run ? `${answer.run}: the model to ship` : "The model to ship"),
    answer.path && node("code", "", answer.path),
    sentence("", answer.model),
  ];
  const colour = (card) => (card.dataset.verdict = answer.verdict);
  return node("div", "answers", [node("div", "verdict", verdict, "", colour), node("div", "model", model)], answer.run);
}

function chartGrid(charts, key) {
  const figures = charts.map((chart) => {
    const plot = node("div", "plot", null, "", (element) => (element.chart = chart));
    const parts = [node("h3", "", chart.title), node("p", "", chart.note), plot];
    return node("figure", chart.is_wide ? "wide" : "", parts, [chart.title, chart.is_stat]);
  });
  return node("div", "charts", figures, key);
}

function statTable(rows) {
  const row = (tag, cells) => node("tr", "", cells.map((cell) => node(tag, "", cell)), [tag, cells[0]]);
  const table = node("table", "", [row("th", ["stat", "first", "latest"]), ...rows.map((cells) => row("td", cells))]);
  return node("figure", "table", [node("h3", "", "More of the game's stats"), table]);
}

function section(own) {
  const facts = own.facts.map(([name, value]) => node("div", "", [node("dt", "", name), node("dd", "", value)], name));
  const technical = own.charts.filter((chart) => chart.is_technical);
  const parts = [
    node("h2", "", own.title),
    ...own.answers.map(answerCards),
    node("dl", "", facts),
    sentence("legend", own.key),
    ...own.warnings.map((warning) => sentence("warning", warning)),
    chartGrid(own.charts.filter((chart) => !chart.is_technical), "plain"),
    own.more_stats.length && statTable(own.more_stats),
    own.play.charts.length && node("p", "divider", "How it plays", "play"),
    ...own.play.warnings.map((warning) => sentence("warning", warning)),
    chartGrid(own.play.charts, "play"),
    technical.length && node("p", "divider", "How the training works: for those who tune it"),
    chartGrid(technical, "technical"),
  ];
  return node("section", "", parts, own.title);
}

function drawHeader(content) {
  document.title = `${content.title} · ${content.state}`;
  update(document.querySelector("h1"), content.title);
  update(document.getElementById("state"), content.state);
  document.getElementById("state").dataset.tone = content.tone;
  update(document.getElementById("progress"), content.progress.map(progressRow));
}

let shown = JSON.parse(document.getElementById("content").textContent);
const { live, written } = shown;
let isLoaded = false;

function draw(content) {
  shown = content;
  if (!isLoaded) {
    return;
  }
  drawHeader(content);
  update(document.querySelector("main"), [
    ...content.notes.map((note) => sentence("warning", note)),
    content.empty && node("h2", "", content.empty),
    ...content.sections.map(section),
  ]);
  document.querySelectorAll(".plot").forEach(drawPlot); // Plots are sized once the whole grid stands.
}

let isListening = false;
let endings = 0;

// The trainer answers this request as the run ends, so the last state does not depend on a timer of the page's.
async function awaitLastState() {
  if (isListening) {
    return;
  }
  isListening = true;
  const last = await ask("last.json");
  isListening = false;
  if (last) {
    endings += 1;
    draw(last);
  }
}

async function ask(address) {
  try {
    return await (await fetch(address)).json();
  } catch {
    return null;
  }
}

async function refresh() {
  const endingsBefore = endings;
  const content = await ask("content.json");
  // Timed from the answer, so that requests never pile up in a busy trainer.
  setTimeout(refresh, REFRESH_MS);
  if (endings !== endingsBefore) {
    return; // The last state has overtaken this answer.
  }
  if (content) {
    awaitLastState();
    draw(content);
  } else if (!shown.is_over && !isListening) {
    drawHeader({ ...shown, state: SILENT, tone: "failed", progress: shown.progress.map((row) => ({ ...row, left: "" })) });
  }
}

// This script comes before Plotly's, which takes a busy machine seconds to read.
if (live) {
  awaitLastState();
}
addEventListener("DOMContentLoaded", () => {
  isLoaded = true;
  update(document.getElementById("written"), live ? "" : `Training report, as of ${written}`);
  draw(shown);
  if (live) {
    setTimeout(refresh, REFRESH_MS);
  }
});
