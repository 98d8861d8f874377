// A heading sorts its table: numbers from the largest, and names from the first. Blanks come last.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const isNumber = heading.classList.contains("number");
    const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
    for (const other of table.querySelectorAll("th")) other.ariaSort = null;
    heading.ariaSort = descends ? "descending" : "ascending";

    const cells = Array.from(table.tBodies[0].rows, (row) => row.cells[heading.cellIndex]);
    const compare = (a, b) =>
      isNumber ? a.dataset.key - b.dataset.key : collator.compare(a.textContent, b.textContent);
    cells.sort((a, b) => !a.textContent - !b.textContent || (descends ? compare(b, a) : compare(a, b)));
    table.tBodies[0].append(...cells.map((cell) => cell.parentElement));
  });
}
// A link to a chart opens the fold that hides it.
for (const link of document.querySelectorAll(".sortable a")) {
  link.addEventListener("click", () => {
    document.querySelector(link.hash).closest("details")?.setAttribute("open", "");
  });
}
