// Elements are built from text nodes alone, so a name can never become markup.
const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

const plainButton = (attributes, text) => element("button", { type: "button", class: "plain", ...attributes }, text);

// A path's parts, with leave to break the line between them.
const breakable = (name) => name.split(/(?<=\/)/).flatMap((part) => [element("wbr"), part]).slice(1);

// A table that shows `page` rows and then more on demand, which keeps thousands of rows quick.
// A column has a `title` and a `cell`, and may have a `kind`, a `share` of its width to shade, and a sorting `key`.
class Table {
  constructor(id, columns, page, sortedBy = null) {
    Object.assign(this, { columns, page, sortedBy, descending: true, rows: [] });
    this.heads = columns.map((column) => element(
      "th", { scope: "col", class: column.kind === "number" ? "number" : null },
      column.key ? plainButton({ click: () => this.sortBy(column) }, column.title) : column.title,
    ));
    this.body = element("tbody");
    this.more = element("button", { type: "button", click: () => this.show(this.rows, this.limit * 5) });
    const head = element("thead", {}, element("tr", {}, ...this.heads));
    byId(id).append(element("table", { "aria-labelledby": `${id}-title` }, head, this.body), this.more);
  }

  sortBy(column) {
    this.descending = this.sortedBy === column.title ? !this.descending : column.kind === "number";
    this.sortedBy = column.title;
    this.show(this.rows, this.limit);
  }

  show(rows, limit = this.page) {
    Object.assign(this, { rows, limit });
    const column = this.columns.find(({ title }) => title === this.sortedBy);
    const direction = this.descending ? "descending" : "ascending";
    this.heads.forEach((head, index) => { head.ariaSort = this.columns[index] === column ? direction : null; });
    const sorted = column ? sortedByKey(rows, column.key, this.descending ? -1 : 1) : rows;
    this.body.replaceChildren();
    for (const row of sorted.slice(0, limit)) {
      this.body.append(element("tr", {}, ...this.columns.map((each) => tableCell(each, row))));
    }
    this.more.hidden = rows.length <= limit;
    this.more.textContent = `Show more (${count(rows.length - limit)} left)`;
  }
}

function sortedByKey(rows, key, sign) {
  const compare = (a, b) => (typeof a === "string" ? naturally(a, b) : a - b);
  return [...rows].sort((a, b) => sign * compare(key(a), key(b)));
}

const naturally = new Intl.Collator("en", { numeric: true }).compare;

function tableCell(column, row) {
  const cell = element("td", { class: column.kind }, ...[column.cell(row)].flat());
  if (column.share) {
    cell.classList.add("share");
    cell.style.setProperty("--share", `${100 * (column.share(row) || 0)}%`);
  }
  return cell;
}
