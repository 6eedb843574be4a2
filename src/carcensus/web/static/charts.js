// Draws the Plotly figures that the server describes.
"use strict";

const asPlotlyText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

async function drawChart(figure, { data, layout }) {
  const plot = $(".plot", figure);
  await Plotly.newPlot(plot, data, layout, { displayModeBar: false, responsive: true });
  $(".export", figure)?.remove();
  figure.append(exportButtons(() => figure.dataset.chart, async () => {
    // On the page the title is a heading. An exported figure has to carry its own.
    const [text, subtitle] = ["h3", ".note"].map((part) => asPlotlyText($(part, figure).textContent));
    const title = { text: `<b>${text}</b>`, subtitle: { text: subtitle }, x: 0.01, y: 1, yanchor: "top", pad: { t: 24 } };
    const titled = { ...layout, title, margin: { ...layout.margin, t: layout.margin.t + 70 } };
    const size = { width: 760, height: layout.height + 70 };
    return Plotly.toImage({ data, layout: titled }, { format: "svg", imageDataOnly: true, ...size });
  }));
  return plot;
}

async function drawEmbeddedCharts() {
  for (const figure of $$("figure[data-chart]:has(script)")) {
    await drawChart(figure, embedded(figure));
    await new Promise((resume) => setTimeout(resume)); // keeps the page scrollable meanwhile
  }
  document.body.dataset.charts = "drawn";
}

if ($("figure[data-chart] script")) drawEmbeddedCharts();
