// A round's grid, and the inspector that sets one run's output against its goal state. run_grid.py writes the data.
// Text only ever enters the page as text nodes.
"use strict";
{
  const CELLS_AT_A_TIME = 600;
  const RUNS_IN_ONE_ROW = 12;
  const STATES = { passed: "passed", failed: "failed", unjudged: "unjudged", missing: "no record" };

  const byId = (id) => document.getElementById(id);
  const { cases, configurations } = JSON.parse(byId("runs").textContent);
  const repeats = configurations[0].rows.find(Boolean).runs.length;
  const [grid, search, filter, more, inspector, chooser] =
    ["grid", "search", "filter", "more", "inspector", "configuration"].map(byId);
  const narrow = matchMedia("(max-width: 860px)");
  const number = (value) => value.toLocaleString("en");
  const wasBlocked = ([, , attempts]) => attempts.some(({ blocks }) => blocks);

  let configuration, excuses, filters, matching, current;
  // The run that the reader last chose. It is shown again whenever the grid has it.
  let chosen = {};
  const stepsShown = { beside: false };

  // The address names the view, so that a reload or a link returns to it.

  function readAddress() {
    const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const index = configurations.findIndex(({ name }) => name === given.configuration);
    if (chooser && index >= 0) chooser.selectedIndex = index;
    const position = cases.findIndex(({ id }) => id === given.case);
    chosen = position < 0 ? {} : { position, repeat: given.run - 1 };
    stepsShown.beside = "beside" in given;
    search.value = given.find ?? "";
    chooseConfiguration(given.show);
    if (position < 0 || !matching.length) return;
    grid.closest(".runs").scrollIntoView({ block: "nearest" });
    if (narrow.matches && "run" in given && !inspector.open) inspector.showModal();
  }

  function writeAddress() {
    const { position, repeat } = placeOf(current);
    const parts = {
      configuration: chooser && configuration.name,
      case: cases[position].id,
      run: repeat + 1,
      show: filter.selectedIndex && filter.value,
      find: search.value,
      beside: stepsShown.beside && 1,
    };
    history.replaceState(null, "", `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`);
  }

  // The grid

  function chooseConfiguration(filterName) {
    const index = chooser?.selectedIndex ?? 0;
    for (const part of document.querySelectorAll("[data-configuration]")) {
      part.hidden = Number(part.dataset.configuration) !== index;
    }
    configuration = configurations[index];
    const { rows, causes } = configuration;
    excuses = new Map(configuration.excuses);
    const where = (test) => [...rows.keys()].filter((position) => rows[position] && test(rows[position]));
    const rank = ({ status }) => ["failed", "incomplete", "passed"].indexOf(status);
    const worstFirst = (a, b) => {
      const [first, second] = [a, b].map((position) => (excuses.has(position) ? 1.5 : rank(rows[position])));
      return first - second || rows[a].passed - rows[b].passed;
    };
    filters = [
      ["All, worst first", where(() => true).sort(worstFirst)],
      ["All, in order", where(() => true)],
      ["Failed", where((row) => row.status === "failed")],
      ["Flaky", where((row) => row.status === "failed" && row.passed)],
      ["Incomplete", where((row) => row.unjudged)],
      ["Blocked by the safety gate", where((row) => row.runs.some(wasBlocked))],
      ["Known failures, or let through", [...excuses.keys()]],
      ["Passed", where((row) => row.status === "passed")],
      ...causes,
    ].filter(([, positions]) => positions.length);
    filter.replaceChildren(...filters.map(([name, { length }]) => new Option(`${name} (${number(length)})`, name)));
    const keepsThePlace = (positions) => !("position" in chosen) || positions.includes(chosen.position);
    filter.selectedIndex = Math.max(0, filters.findIndex(([name, each]) => name === filterName && keepsThePlace(each)));
    showMatching();
  }

  function showMatching() {
    const sought = search.value.trim().toLowerCase();
    const isSought = ({ id, category, tags = [] }) => [id, category, ...tags].join("\n").toLowerCase().includes(sought);
    matching = filters[filter.selectedIndex][1].filter((position) => isSought(cases[position]));
    grid.replaceChildren(make("tbody"));
    grid.classList.toggle("many", repeats > RUNS_IN_ONE_ROW);
    const at = matching.indexOf(chosen.position);
    showMore(at + 1);
    // With no match the inspector keeps the chosen run, which then has a row that is not in the grid.
    const row = grid.rows[Math.max(at, 0)] ?? caseRow(configuration.rows[chosen.position] ? chosen.position : filters[0][1][0]);
    select((Number(row.dataset.position) === chosen.position && runsOf(row)[chosen.repeat]) || runOfInterest(row));
    const frame = grid.parentNode;
    frame.scrollTop = at > 0 ? row.offsetTop - frame.clientHeight / 2 : 0;
  }

  const runOfInterest = (row) =>
    [".failed", ".run:not(.passed)", ".blocked", ".run"].map((kind) => row.querySelector(kind)).find(Boolean);

  function showMore(atLeast = 0) {
    const from = grid.rows.length;
    const rows = Math.ceil(CELLS_AT_A_TIME / (repeats + 2));
    const until = Math.max(from + rows, atLeast + 5);
    for (const position of matching.slice(from, until)) grid.tBodies[0].append(caseRow(position));
    more.hidden = grid.rows.length === matching.length;
    const part = more.hidden ? "" : `${number(grid.rows.length)} of ${number(matching.length)} cases`;
    byId("shown").textContent = matching.length ? part : "No case matches.";
  }

  function caseRow(position) {
    const { id } = cases[position];
    const { runs, passed } = configuration.rows[position];
    const buttons = runs.map(([state, mark], repeat) => {
      const blocked = wasBlocked(runs[repeat]);
      const button = make("button", `run ${state}${blocked ? " blocked" : ""}`, mark);
      button.tabIndex = -1;
      button.value = repeat;
      button.ariaLabel = `${id}, run ${repeat + 1}: ${STATES[state]}${blocked ? ", with a blocked call" : ""}`;
      return button;
    });
    const name = make("th", "", id, excuses.has(position) && make("span", "excuse", excuses.get(position).split(":")[0]));
    name.scope = "row";
    const row = make("tr", "", name, make("td", "cells", buttons), make("td", "r dim", `${passed}/${runs.length}`));
    row.dataset.position = position;
    return row;
  }

  const runsOf = (row) => row?.querySelector(".cells").children ?? [];

  // One run holds the grid's only tab stop, so that Tab leaves a grid of any size in one press.
  function select(button) {
    if (current) Object.assign(current, { tabIndex: -1, ariaCurrent: null });
    current = Object.assign(button, { tabIndex: 0, ariaCurrent: "true" });
    inspect(placeOf(button));
  }

  const placeOf = (button) => ({ position: Number(button.closest("tr").dataset.position), repeat: Number(button.value) });

  function choose(button) {
    chosen = placeOf(button);
    select(button);
    writeAddress();
  }

  function move(event) {
    const row = current.closest("tr");
    if (event.key === "ArrowDown" && !row.nextSibling) showMore();
    const target = {
      ArrowLeft: current.previousSibling,
      ArrowRight: current.nextSibling,
      ArrowUp: runsOf(row.previousSibling)[current.value],
      ArrowDown: runsOf(row.nextSibling)[current.value],
      Home: current.parentNode.firstChild,
      End: current.parentNode.lastChild,
    };
    if (!(event.key in target) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (target[event.key]) choose(target[event.key]);
    current.focus();
  }

  // The inspector

  function inspect({ position, repeat }) {
    const item = cases[position];
    const [state, mark, attempts] = configuration.rows[position].runs[repeat];
    byId("inspected").replaceChildren(
      make("span", "name", item.id),
      make("span", "dim", ` run ${repeat + 1} `),
      make("span", `pill ${state}`, `${mark} ${STATES[state]}`),
    );
    const unrecorded = [
      make("p", "facts", "This run was planned, but left no record."),
      ...(item.goal ?? []).map(({ field }, goal) => fieldView({ name: field, goal }, item)),
    ];
    const tries = attempts.map((attempt, index) => attemptView(attempt, item, attempts.length > 1 && index + 1));
    const known = excuses.has(position) && make("div", "problem ungraded", excuses.get(position));
    const view = make("div", "", known, attempts.length ? tries : unrecorded, caseView(item), elsewhere(position));
    byId("inspection").replaceChildren(view);
    byId("inspection").scrollTop = 0;
  }

  function attemptView({ outcome, facts, stop, error, blocks = [], fields = [], steps }, item, ordinal) {
    const failed = fields.filter((field) => field.passed === false);
    const hasOutput = fields.some((field) => field.found);
    return make("section", "attempt",
      ordinal && make("h3", "", `Attempt ${ordinal} `, make("span", `pill ${outcome}`, outcome)),
      make("p", "facts", facts.map((fact) => make("span", "", fact))),
      (stop || error) && make("div", `problem ${outcome}`, stop && make("strong", "", stop), error && make("pre", "", error)),
      blocks.map((block) => make("div", "problem unjudged", make("strong", "", "Safety gate: "), block)),
      failed.map((field) => fieldView(field, item)),
      steps && stepsView(steps, stepsShown, writeAddress),
      !hasOutput && !steps && make("p", "facts", "No output was recorded."),
      fields.filter((field) => !failed.includes(field)).map((field) => fieldView(field, item)),
    );
  }

  function fieldView({ name, passed, found, missing = [], detail, goal: place }, item) {
    const goal = item.goal?.[place];
    const [state, mark] = { true: ["passed", "✓"], false: ["failed", "✗"] }[passed] ?? ["ungraded", "–"];
    const wanted = (goal?.wanted ?? []).map((text) => (missing.includes(text) ? [text, "missing"] : text));
    const sign = make("span", "sign", mark);
    Object.assign(sign, { role: "img", ariaLabel: state });
    const rule = goal?.rule ?? (item.goal && passed === undefined ? "not graded" : "");
    return make("div", `field ${state}`,
      make("h3", "", sign, make("code", "", name === "$" ? "output" : name), make("span", "dim", rule)),
      make("div", "sides", wanted.length && side("Goal state", wanted), found && side(wanted.length && "Output", found)),
      detail && make("div", "detail", lines(detail)),
      goal?.note && make("p", "note", goal.note),
    );
  }

  function caseView({ input, check }) {
    return [
      check && make("div", "field", side("Accepted by this command", [check])),
      input && make("details", "", make("summary", "", "Input"), input.map(([name, items]) => side(name, items))),
    ];
  }

  function elsewhere(position) {
    const others = configurations.filter((other) => other !== configuration && other.rows[position]).map(({ name, rows }) => {
      const { status, passed, runs } = rows[position];
      return make("li", status, make("span", "", name), make("em", "", `${status}, ${passed}/${runs.length}`));
    });
    const title = make("h4", "", "This case in the other configurations");
    return others.length && make("div", "side elsewhere", title, make("ul", "lines", others));
  }

  const side = (title, items) => make("div", "side", title && make("h4", "", title), lines(items));

  function lines(items) {
    return make("ul", "lines", items.map((item) => {
      const [text, fault] = typeof item === "string" ? [item] : item;
      return make("li", fault, make("span", "", text), fault && fault !== "cut" && make("em", "", fault));
    }));
  }

  // Beside the grid where there is room, and otherwise a sheet over it that a tap opens.
  function placeInspector() {
    inspector.close();
    inspector.toggleAttribute("open", !narrow.matches);
  }

  grid.addEventListener("click", ({ target }) => {
    const row = target.closest("tr");
    if (!row) return;
    choose(target.matches(".run") ? target : row.contains(current) ? current : runOfInterest(row));
    current.focus({ preventScroll: true });
    if (narrow.matches) inspector.showModal();
  });
  grid.addEventListener("keydown", move);
  inspector.addEventListener("click", ({ target }) => {
    if (narrow.matches && (target === inspector || target.id === "close")) inspector.close();
  });
  const andWriteAddress = (change) => () => {
    change();
    writeAddress();
  };
  more.addEventListener("click", () => showMore());
  search.addEventListener("input", andWriteAddress(showMatching));
  filter.addEventListener("change", andWriteAddress(showMatching));
  chooser?.addEventListener("change", andWriteAddress(() => {
    chosen = placeOf(current);
    chooseConfiguration(filter.value);
  }));
  narrow.addEventListener("change", placeInspector);
  addEventListener("hashchange", readAddress);
  placeInspector();
  readAddress();
}
