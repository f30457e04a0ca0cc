// The only place where elements are made. Children are nodes or text, and text is never parsed as markup.
"use strict";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

// `spec` is a tag with its classes, like "span.badge". Attributes are optional. Children that are falsy are left out.
function elementMaker(create) {
  return (spec, ...rest) => {
    const [tag, ...classes] = spec.split(".");
    const element = create(tag);
    if (classes.length) element.classList.add(...classes);
    const hasAttributes = rest[0]?.constructor === Object;
    return filled(element, hasAttributes ? rest.shift() : {}, rest);
  };
}

const el = elementMaker((tag) => document.createElement(tag));
const svg = elementMaker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

function show(parent, ...children) {
  parent.replaceChildren();
  return filled(parent, {}, children);
}

// Every link is made here, so none can lead anywhere but into this page.
function address(parameters) {
  return `#${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;
}

const link = (parameters, ...children) => el("a", { href: address(parameters) }, children);
const joined = (items, separator = ", ") => items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
const distinct = (items) => [...new Set(items)];
const number = (value) => value.toLocaleString("en-US");
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const moment = (iso) => `${new Date(iso).toISOString().slice(0, 16).replace("T", " ")} UTC`;
const spaced = (key) => key.replaceAll("_", " ");
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function addTo(map, key, value) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(value);
}
