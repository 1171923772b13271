// What changed between two runs, in words and tables.

function changeInWords(what, before, after) {
  const share = `${(100 * Math.abs(after / before - 1)).toFixed(1)}%`;
  const change = before && after !== before ? `: ${share} ${after < before ? "less" : "more"}` : "";
  return `${what} takes ${duration(after)} instead of ${duration(before)}${change}.`;
}

function comparisonHeader({before, after, same_loop, fail_above, warnings}) {
  return html(
      "header",
      {},
      html("h1", {}, changeInWords("The run", before.run_ns, after.run_ns)),
      same_loop && html("p", {}, changeInWords("A step", before.step_ns, after.step_ns)),
      fail_above && html("p", {}, fail_above.text),
      warnings.map((text) => html("p", {class: "warning"}, text)),
  );
}

function table(title, last, rows) {
  return rows.length > 0 &&
      html("section", {}, html("h2", {}, title), plainTable(["", "before", "after", last], rows));
}

function signed(value, format) {
  return `${value < 0 ? "−" : value > 0 ? "+" : ""}${format(Math.abs(value))}`;
}

function timeTable(title, rows) {
  return table(
      title, "change",
      rows.map(
          (row) =>
              [withTip(html("span", {}, row.label ?? row.name), () => [row.name]),
               duration(row.before_ns),
               duration(row.after_ns),
               signed(row.after_ns - row.before_ns, duration),
  ]));
}

function findingsTable({findings}) {
  const loss = (finding) => (finding ? duration(finding.lost_ns) : "–");
  return table(
      "Time lost, by finding", "",
      findings.map(
          ({status, before, after}) =>
              [(after ?? before).title,
               loss(before),
               loss(after),
               html("b", {}, status),
  ]));
}

function changeTables(diff) {
  const figure = (value) => value.toFixed(2);
  const efficiencies = diff.efficiencies.map(([name, ...values]) => {
    const [before, after] = values.map(figure);
    return [name, before, after, signed(after - before, figure)];
  });
  return html(
      "div",
      {class: "columns even"},
      timeTable("Kernels (on the rank with most)", diff.kernels),
      timeTable("MPI calls (mean per rank)", diff.mpi),
      timeTable("Waiting (mean per rank)", diff.waiting),
      table("Efficiency (1 is ideal)", "change", efficiencies),
  );
}
