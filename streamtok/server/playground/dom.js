// These helpers build the page. Text enters it only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
