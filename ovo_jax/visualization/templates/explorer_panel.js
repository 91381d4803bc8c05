// The graph's data, and the side panel. Users' text reaches the page only as text nodes.
"use strict";

const PAGE_SIZE = 25; // Items added to a list, or neighbors to the view, by one click.

const graph = JSON.parse(document.getElementById("graph-data").textContent);
const hues = new Map(graph.hues);
const panel = document.getElementById("panel");

graph.nodes.forEach((node, id) => Object.assign(node, { id, edges: [] }));
graph.edges.sort((a, b) => b.statements.length - a.statements.length || b.score - a.score);
graph.edges.forEach((edge, id) => {
  Object.assign(edge, { id, head: graph.nodes[edge.head], tail: graph.nodes[edge.tail] });
  for (const node of new Set([edge.head, edge.tail])) node.edges.push(edge);
});

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createColoredElement(tag, label, text) {
  const element = createElement(tag, { dir: "auto" }, text);
  element.style.setProperty("--h", hues.get(label));
  return element;
}

function createLink(onclick, ...children) {
  return createElement("button", { className: "link", onclick }, ...children);
}

function createNote(...children) {
  return createElement("div", { className: "muted" }, ...children);
}

/** Returns a list that renders PAGE_SIZE of `items` at a time with `renderItem`. */
function createPagedList(items, renderItem) {
  const list = createElement("ul");
  const button = createElement("button", { onclick: appendPage });
  function appendPage() {
    const page = items.slice(list.childElementCount, list.childElementCount + PAGE_SIZE);
    list.append(...page.map((item) => createElement("li", {}, ...renderItem(item))));
    button.textContent = `Show more (${items.length - list.childElementCount} left)`;
    button.hidden = list.childElementCount === items.length;
  }
  appendPage();
  return createElement("div", {}, list, button);
}

function formatEdgeLabel(edge) {
  return edge.assertion === "asserted" ? edge.label : `${edge.label} (${edge.assertion})`;
}

function renderNodeName(node) {
  return createColoredElement("mark", node.type, node.name);
}

function renderFact(edge, renderNode = renderNodeName) {
  const label = ` ${formatEdgeLabel(edge)} ${edge.symmetric ? "↔" : "→"} `;
  return [renderNode(edge.head), createColoredElement("b", edge.label, label), renderNode(edge.tail)];
}

/** Highlights the `mentions` of an edge's head and tail. Offsets count code points. */
function renderSentence([offset, text], mentions, edge) {
  const characters = Array.from(text);
  const spans = mentions
    .map(([start, end], index) => [start - offset, end - offset, index ? edge.tail : edge.head])
    .filter(([start]) => start >= 0 && start < characters.length)
    .sort((a, b) => a[0] - b[0]);
  const quote = createElement("blockquote", { dir: "auto" });
  let position = 0;
  for (const [start, end, node] of spans) {
    if (end <= position) continue;
    const mention = characters.slice(Math.max(start, position), end).join("");
    quote.append(characters.slice(position, start).join(""));
    quote.append(createColoredElement("mark", node.type, mention));
    position = end;
  }
  quote.append(characters.slice(position).join(""));
  return quote;
}

function renderStatement(statement, edge) {
  const sectionId = `document-${statement.documentIndex}`;
  const title = statement.documentId || `Document ${statement.documentIndex + 1}`;
  const hasSection = document.getElementById(sectionId) !== null;
  const details = [
    statement.assertion !== "asserted" && statement.assertion,
    statement.score !== null && `score ${statement.score.toFixed(2)}`,
    statement.model,
  ];
  return [
    ...statement.sentences.map((sentence) => renderSentence(sentence, statement.mentions, edge)),
    createNote(
      hasSection ? createElement("a", { href: `#${sectionId}` }, title) : title,
      ...details.filter(Boolean).map((detail) => ` · ${detail}`),
    ),
  ];
}

function showPanel(...children) {
  panel.replaceChildren(...children);
  panel.scrollTop = 0;
}

// A click on an entity's number in a text highlights all its mentions and facts there.
document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.entity) return;
  const isSelected = !target.classList.contains("selected");
  for (const badge of target.closest(".document").querySelectorAll(".entity")) {
    badge.classList.toggle("selected", isSelected && badge.dataset.entity === target.dataset.entity);
  }
});
