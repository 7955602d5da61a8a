// Giving labels, and undoing them. Requests go one at a time, in the order of the keys pressed.

import { ask, call, complain, toast } from "./actions.js";
import { refresh } from "./live.js";

const me = document.body.dataset.user;
const UNDO_KEY = `undo ${me}`; // in the tab's storage, so that it outlasts a change of page
const UNDO_KEPT = 50;

let turn = Promise.resolve();

function inTurn(work) {
  const done = turn.then(work);
  turn = done.catch(() => {});
  return done.finally(refresh);
}

function history() {
  return JSON.parse(sessionStorage.getItem(UNDO_KEY)) ?? [];
}

function keep(steps) {
  sessionStorage.setItem(UNDO_KEY, JSON.stringify(steps.slice(-UNDO_KEPT)));
}

function describe(labels, titles) {
  return labels.length === 1 ? titles[labels[0].subject] : `${labels.length} rows`;
}

// Someone else's label is replaced only if the user, told whose it is, says so.
async function settle(labels, inForce, titles) {
  const theirs = Object.values(inForce).filter((label) => label && label.who !== me);
  const told = theirs.slice(0, 5).map((one) => `${one.who} labelled ${titles[one.subject]} ${one.verdict}.`);
  if (theirs.length > told.length) told.push(`${theirs.length - told.length} more have labels too.`);
  const question = `${told.join(" ")} Replace with ${labels[0].verdict}?`;
  const spared = theirs.length && !(await ask(question, "Replace", "Keep theirs")) ? theirs : [];
  return labels
    .filter(({ subject }) => !spared.some((label) => label.subject === subject))
    .map((label) => (label.subject in inForce ? { ...label, replaces: inForce[label.subject]?.id } : label));
}

// Exfil wins where labels overlap, so the user hears of a contradiction before it is stored.
async function acknowledge(labels, contradicted, titles) {
  const subjects = Object.keys(contradicted);
  if (!subjects.length) return labels;
  const told = subjects.slice(0, 5).map((subject) => {
    const [{ who, verdict }] = contradicted[subject];
    return `${who} labelled traffic of ${titles[subject]} ${verdict}.`;
  });
  const question = `${told.join(" ")} Where labels overlap, exfil wins. Label it ${labels[0].verdict} anyway?`;
  if (!(await ask(question, "Label anyway", "Leave it"))) return labels.filter(({ subject }) => !contradicted[subject]);
  return labels.map((label) => {
    const seen = (contradicted[label.subject] ?? []).map(({ id }) => id);
    return { ...label, despite: [...label.despite, ...seen] };
  });
}

// `titles` names each subject. Resolves to whether any label was added.
export function give(given, titles, source) {
  return inTurn(async () => {
    let labels = given.map((label) => ({ ...label, despite: [] }));
    let answer = await call("POST", "/api/labels", labels);
    while (answer.status === 409) {
      labels = await settle(labels, answer.data.in_force, titles);
      if (labels.length) labels = await acknowledge(labels, answer.data.contradicted, titles);
      if (!labels.length) return false;
      answer = await call("POST", "/api/labels", labels);
    }
    if (!answer.ok) complain(source, answer.data.detail);
    else remember(answer.data, titles);
    return answer.ok;
  });
}

function remember(added, titles) {
  const [{ verdict, clients, zone }] = added;
  const title = (clients.length || zone ? "part of " : "") + describe(added, titles);
  keep([...history(), { ids: added.map(({ id }) => id), title }]);
  toast(verdict === "withdrawn" ? `withdrew the label on ${title}` : `labelled ${title} ${verdict}`, { canUndo: true });
}

// Resolves to the subject whose label was undone, if any was.
export function undo() {
  return inTurn(async () => {
    const steps = history();
    const step = steps.pop();
    if (!step) return toast("nothing to undo");
    const { ok, status, data } = await call("POST", "/api/labels/undo", step.ids);
    if (status < 500) keep(steps);
    if (!ok) return toast(`not undone: ${data.detail}`, { isBad: true });
    toast(`undid the label on ${step.title}`);
    return data[0].subject;
  });
}
