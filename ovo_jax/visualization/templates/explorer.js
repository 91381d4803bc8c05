// The drawn part of the graph, and the controls that change it. It follows explorer_panel.js.

const MAX_OVERVIEW_NODES = 40;
const MAX_DRAWN_EDGES = 400;
const MAX_NAME_LENGTH = 28;

const filter = { minScore: 0, hiddenTypes: new Set(), hiddenLabels: new Set() };
// `roots` are the nodes that the reader chose, or null for the overview. `expansions` maps a node
// to the number of its neighbors that the reader added.
const view = { roots: null, expansions: new Map(), refreshPanel: showHelp };
const drawn = { nodes: new vis.DataSet(), edges: new vis.DataSet() };
const searchInput = document.getElementById("search");
const network = new vis.Network(document.getElementById("canvas"), drawn, {
  nodes: {
    shape: "box",
    font: { size: 18, face: "system-ui", color: "#1d2430" },
    scaling: { label: { drawThreshold: 0 } },
  },
  edges: { font: { size: 13, face: "system-ui", align: "middle" }, selectionWidth: 2 },
  layout: { randomSeed: 0 },
  interaction: { selectConnectedEdges: false },
  physics: {
    solver: "forceAtlas2Based",
    forceAtlas2Based: { centralGravity: 0.015, avoidOverlap: 0.3 },
    stabilization: { iterations: 250 },
  },
});

function isNodeVisible(node) {
  return !filter.hiddenTypes.has(node.type);
}

function meetsMinScore({ score }) {
  return score === null || score >= filter.minScore;
}

function isEdgeVisible(edge) {
  const hasVisibleNodes = isNodeVisible(edge.head) && isNodeVisible(edge.tail);
  return hasVisibleNodes && !filter.hiddenLabels.has(edge.label) && edge.statements.some(meetsMinScore);
}

function listNeighbors(node) {
  const ends = node.edges.filter(isEdgeVisible).flatMap((edge) => [edge.head, edge.tail]);
  return [...new Set(ends)].filter((end) => end !== node);
}

/** Returns the nodes of the most frequent facts or, without any fact, the most mentioned nodes. */
function selectOverviewNodes(edges) {
  if (!graph.edges.length) return searchNodes("").slice(0, MAX_OVERVIEW_NODES);
  const nodes = new Set();
  for (const edge of edges) {
    if (nodes.size >= MAX_OVERVIEW_NODES) break;
    nodes.add(edge.head).add(edge.tail);
  }
  return nodes;
}

function describeNode(node) {
  const characters = Array.from(node.name);
  const ellipsis = characters.length > MAX_NAME_LENGTH ? "…" : "";
  const hue = hues.get(node.type);
  const color = { background: `hsl(${hue},85%,88%)`, border: `hsl(${hue},65%,55%)` };
  const label = characters.slice(0, MAX_NAME_LENGTH).join("") + ellipsis;
  return { id: node.id, label, color: { ...color, highlight: { ...color, border: "#1d2430" } } };
}

function describeEdge(edge) {
  const color = `hsl(${hues.get(edge.label)},60%,40%)`;
  const label = formatEdgeLabel(edge);
  const nameLengths = [edge.head, edge.tail].map(({ name }) => Math.min(name.length, MAX_NAME_LENGTH));
  return {
    id: edge.id,
    from: edge.head.id,
    to: edge.tail.id,
    label,
    length: 60 + 3 * (nameLengths[0] + nameLengths[1]) + 5 * label.length,
    arrows: { to: { enabled: !edge.symmetric, scaleFactor: 0.6 } },
    dashes: edge.assertion !== "asserted",
    width: Math.min(1 + Math.log(edge.statements.length), 4),
    color: { color, highlight: color },
    font: { color },
  };
}

/** Makes `dataSet` hold `items`, and returns whether that changed it. */
function updateDataSet(dataSet, items, describeItem) {
  const ids = new Set(items.map((item) => item.id));
  const removedIds = dataSet.remove(dataSet.getIds().filter((id) => !ids.has(id)));
  const addedIds = dataSet.add(items.filter((item) => !dataSet.get(item.id)).map(describeItem));
  return removedIds.length + addedIds.length > 0;
}

function redrawGraph() {
  const visibleEdges = graph.edges.filter(isEdgeVisible);
  const nodes = new Set(view.roots?.filter(isNodeVisible) ?? selectOverviewNodes(visibleEdges));
  for (const [node, count] of view.expansions) {
    if (isNodeVisible(node)) [node, ...listNeighbors(node).slice(0, count)].forEach(nodes.add, nodes);
  }
  const innerEdges = visibleEdges.filter((edge) => nodes.has(edge.head) && nodes.has(edge.tail));
  const isExpanded = (edge) => view.expansions.has(edge.head) || view.expansions.has(edge.tail);
  const edges = innerEdges.sort((a, b) => isExpanded(b) - isExpanded(a)).slice(0, MAX_DRAWN_EDGES);
  const wasEmpty = drawn.nodes.length === 0;
  const changes = [
    updateDataSet(drawn.nodes, [...nodes], describeNode),
    updateDataSet(drawn.edges, edges, describeEdge),
  ];
  if (changes.includes(true)) {
    network.setOptions({ physics: { enabled: true } });
    if (wasEmpty) network.setData(drawn); // This also computes initial positions.
    else network.stabilize();
  }
  document.getElementById("status").textContent =
    `Showing ${nodes.size} of ${graph.nodes.length} nodes and ` +
    `${edges.length} of ${graph.edges.length} edges.`;
  view.refreshPanel();
}

function openPanel(showContent) {
  view.refreshPanel = showContent;
  showContent();
}

function showHelp() {
  const hints = [
    "The overview has the facts that are stated most often. Search to reach any other node.",
    "Click an edge for its sentences, or a node for its spellings and facts.",
    "Double-click a node to add its neighbors.",
  ];
  showPanel(...hints.map((hint) => createElement("p", { className: "muted" }, hint)));
}

function renderNodeLink(node) {
  return createLink(() => focusNode(node), renderNodeName(node));
}

function showEdge(edge) {
  const statements = edge.statements.filter(meetsMinScore);
  showPanel(
    createElement("h3", {}, ...renderFact(edge, renderNodeLink)),
    createNote(`Statements: ${statements.length} of ${edge.statements.length}`),
    createPagedList(statements, (statement) => renderStatement(statement, edge)),
  );
}

function showNode(node) {
  const hiddenCount = listNeighbors(node).filter(({ id }) => !drawn.nodes.get(id)).length;
  const properties = { id: "expand", disabled: !hiddenCount, onclick: () => expandNode(node) };
  showPanel(
    createElement("h3", {}, renderNodeName(node)),
    createNote(`Type: ${node.type}. Mentions: ${node.mentions}.`),
    createElement("p", {}, `Spellings: ${node.spellings.join(" · ")}`),
    createElement("button", properties, `Expand neighbors (${hiddenCount} hidden)`),
    createPagedList(node.edges.filter(isEdgeVisible), (edge) => [
      createLink(() => openPanel(() => showEdge(edge)), ...renderFact(edge)),
    ]),
  );
}

function expandNode(node) {
  const neighbors = listNeighbors(node);
  const lastAdded = neighbors.filter(({ id }) => !drawn.nodes.get(id))[PAGE_SIZE - 1];
  view.expansions.set(node, lastAdded ? neighbors.indexOf(lastAdded) + 1 : neighbors.length);
  view.refreshPanel = () => showNode(node);
  redrawGraph();
}

/** Draws only `node` and its first neighbors. */
function focusNode(node) {
  view.roots = [node];
  view.expansions = new Map([[node, PAGE_SIZE]]);
  view.refreshPanel = () => showNode(node);
  redrawGraph();
  if (drawn.nodes.get(node.id)) network.selectNodes([node.id]);
}

function normalizeText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

/** Returns the nodes with a spelling that contains `query`: exact matches, then by mentions. */
function searchNodes(query) {
  const text = normalizeText(query.trim());
  const matches = graph.nodes.filter((node) => {
    node.searchTexts ??= [node.name, ...node.spellings].map(normalizeText);
    return isNodeVisible(node) && node.searchTexts.some((spelling) => spelling.includes(text));
  });
  const rankMatch = ({ searchTexts }) => (searchTexts[0] === text) + searchTexts.includes(text);
  return matches.sort((a, b) => rankMatch(b) - rankMatch(a) || b.mentions - a.mentions);
}

function showSearchResults() {
  const nodes = searchNodes(searchInput.value);
  showPanel(
    createElement("h3", {}, `Matching nodes: ${nodes.length}`),
    createPagedList(nodes, (node) => [renderNodeLink(node), ` ${node.type} ×${node.mentions}`]),
  );
}

/** Adds a checkbox for each of `labels`, which removes it from `hiddenLabels` while checked. */
function addCheckboxes(title, tag, labels, hiddenLabels) {
  const checkboxes = [...new Set(labels)].sort().map((label) => {
    return createElement("input", { type: "checkbox", checked: true, value: label, onchange });
  });
  function onchange() {
    hiddenLabels.clear();
    for (const { checked, value } of checkboxes) if (!checked) hiddenLabels.add(value);
    redrawGraph();
  }
  function toggleAll() {
    for (const checkbox of checkboxes) checkbox.checked = hiddenLabels.size > 0;
    onchange();
  }
  document.getElementById("filters").append(
    createElement("button", { onclick: toggleAll, title: "Select all or none" }, title),
    ...checkboxes.map((checkbox) => {
      const text = createColoredElement(tag, checkbox.value, checkbox.value || "(untyped)");
      return createElement("label", {}, checkbox, text);
    }),
  );
}

addCheckboxes("All types", "mark", graph.nodes.map((node) => node.type), filter.hiddenTypes);
addCheckboxes("All relations", "b", graph.edges.map((edge) => edge.label), filter.hiddenLabels);
searchInput.oninput = () => openPanel(searchInput.value.trim() ? showSearchResults : showHelp);
searchInput.onkeydown = ({ key }) => {
  if (key === "Enter") searchNodes(searchInput.value).slice(0, 1).forEach(focusNode);
};
document.getElementById("min-score").oninput = ({ target }) => {
  filter.minScore = target.valueAsNumber;
  document.getElementById("min-score-value").value = filter.minScore.toFixed(2);
};
document.getElementById("min-score").onchange = redrawGraph;
document.getElementById("reset").onclick = () => {
  searchInput.value = "";
  Object.assign(view, { roots: null, expansions: new Map(), refreshPanel: showHelp });
  redrawGraph();
  network.fit();
};
network.on("stabilizationIterationsDone", () => network.setOptions({ physics: { enabled: false } }));
network.on("click", ({ nodes, edges }) => {
  if (nodes.length) openPanel(() => showNode(graph.nodes[nodes[0]]));
  else if (edges.length) openPanel(() => showEdge(graph.edges[edges[0]]));
});
network.on("doubleClick", ({ nodes }) => nodes.forEach((id) => expandNode(graph.nodes[id])));
redrawGraph();
