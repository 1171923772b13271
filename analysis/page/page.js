// Lays the page out, and draws it again after each click or change of width.

function runHeader(run, tag) {
  const [answer, ...more] = run.verdict.trim().split("\n");
  return html(
      "header",
      {},
      html("p", {class: "faint lines"}, run.title.trim()),
      run.ending.map((line) => html("p", {class: "ending"}, line)),
      answer && html(tag, {}, answer),
      html("p", {class: "lines"}, more.join("\n")),
      run.warnings.map((text) => html("p", {class: "warning"}, text)),
  );
}

function drawFindings(page, view) {
  const cards = view.run.findings.map((finding, i) => {
    const isOpen = finding === view.finding;
    const onclick = () => page.change(() => {
      view.finding = finding;
      page.layer = bestLayer(view);
    });
    return html(
        "div",
        {class: "finding"},
        html(
            "button", {"aria-expanded": String(isOpen), onclick},
            html("bdi", {}, `${i + 1}. ${finding.title}`),
            html("span", {class: "loss"}, duration(finding.lost_ns))),
        html(
            "div", {class: "evidence", hidden: !isOpen},
            html("ul", {}, finding.evidence.split("\n").map((line) => html("li", {}, line))),
            html("p", {class: "advice"}, finding.advice)),
    );
  });
  if (!cards.length) return page.runs.length > 1 ? heading("Findings", "None.") : [];
  return [...heading("Findings", "With the time that fixing each would save."), ...cards];
}

function wholeReport(run) {
  return html(
      "details", {}, html("summary", {}, "The whole report, as text"), html("pre", {}, run.text));
}

function showPage({version, runs, diff}) {
  const views = runs.map((run) => ({run, finding: run.findings[0], rows: null, allKernels: false}));
  const parts = [];
  const page = {
    runs,
    layer: bestLayer(views.find((view) => view.finding) ?? views[0]),
    change(action) {
      action();
      const focused = [...document.querySelectorAll("button")].indexOf(document.activeElement);
      document.getElementById("tip").hidden = true;
      for (const draw of parts) draw();
      document.querySelectorAll("button")[focused]?.focus({preventScroll: true});
    },
  };
  const part = (name, draw, view, style = "") => {
    const section = html("section", {class: `${name} ${style}`});
    parts.push(
        () => section.replaceChildren(
            ...draw(page, view, Math.max(section.clientWidth, 320)).filter(Boolean)));
    return section;
  };
  const kinds = {
    findings: drawFindings,
    map: drawHeatMap,
    scene: drawScene,
    flames: drawFlames,
    steps: drawSteps,
    kernels: drawKernels,
    pipeline: drawPipeline,
    roles: drawRoles,
    phases: drawPhases,
    traffic: drawTraffic,
    bandwidth: drawBandwidth,
  };
  const main = document.querySelector("main");
  if (diff) {
    const sides = ["Before", "After"].map(
        (name, i) => html("section", {}, html("h2", {}, name), runHeader(runs[i], "p")));
    const pairs =
        [
          "map", "steps", "kernels", "findings", "scene", "flames", "pipeline", "roles", "phases",
          "traffic", "bandwidth"
        ]
            .flatMap(
                (name) =>
                    views.map((view, i) => part(name, kinds[name], view, i ? "after" : "before")));
    filled(main, {}, [
      comparisonHeader(diff), findingsTable(diff),
      html("div", {class: "columns even"}, sides, pairs), changeTables(diff),
      html("div", {class: "columns even"}, runs.map(wholeReport))
    ]);
  } else {
    const [view] = views;
    const stacked = {
      findings: !view.finding,
      map: !view.finding,
      scene: true,
      flames: true,
      pipeline: true,
      phases: !hasRoles(view.run),
      steps: !view.run.kernels.length
    };
    const sections = Object.entries(kinds).map(
        ([name, draw]) => part(name, draw, view, stacked[name] ? "stacked" : ""));
    main.append(
        runHeader(view.run, "h1"), html("div", {class: "columns"}, sections),
        wholeReport(view.run));
  }
  main.append(html("footer", {}, `rankscope ${version}`));
  document.title = `${runs.map((run) => run.file.split("/").at(-1)).join(" → ")} · rankscope`;

  let width = 0;
  const fit = () => width !== main.clientWidth && page.change(() => (width = main.clientWidth));
  fit();
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(main);
}

showPage(JSON.parse(document.getElementById("data").textContent));
