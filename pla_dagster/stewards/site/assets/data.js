// How the generated data arrives: each file under data/ is a script that puts its content here.
"use strict";

const delivered = new Map();

function loadData(name) {
  if (delivered.has(name)) return Promise.resolve(delivered.get(name));
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = `data/${encodeURIComponent(name)}.js`;
    script.onload = () => resolve(delivered.get(name));
    script.onerror = reject;
    document.head.append(script);
  });
}
