// A matrix or an image on a canvas, whose cells can be picked by a press or by the arrow keys.

import { MARK, css, largest, legend, scale } from "./colours.js";
import { format, html } from "./dom.js";
import * as state from "./state.js";

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const SHARPNESS = 2; // canvas pixels for one of the page
export const ROWS_AND_COLUMNS = ["row", "column"];
const clamp = (value, size) => Math.min(size - 1, Math.max(0, value));

export class Heatmap {
  /**
   * `axes` names the rows and the columns. `size` is the longer side, unless a cell would then be
   * larger than `cell`. `onPoint` shows the cell under a mouse that only passes.
   */
  constructor(axes, { size = 220, cell = 44, caption = "", hasLegend = true, ...events } = {}) {
    Object.assign(this, { axes, size, largestCell: cell, hasLegend, marks: [], ...events });
    this.canvas = html("canvas", { role: "img", width: 0, height: 0 });
    this.legend = legend();
    this.legend.hidden = true;
    this.caption = html("figcaption");
    this.axisLabels = ["down", "across"].map((side) => html("span", { class: side }));
    const parts = [...this.axisLabels, this.canvas, this.legend, this.caption];
    this.node = html("figure", { class: "heatmap" }, parts);
    this.describe(caption);
    if (this.onPick) this.listen();
  }

  describe(caption) {
    this.caption.textContent = caption;
    this.caption.hidden = !caption;
    this.canvas.setAttribute("aria-label", caption || "Values");
  }

  listen() {
    const cellAt = (event) => {
      const { left, top, width, height } = this.canvas.getBoundingClientRect();
      return [
        clamp(Math.floor(((event.clientY - top) / height) * this.rows), this.rows),
        clamp(Math.floor(((event.clientX - left) / width) * this.columns), this.columns),
      ];
    };
    Object.assign(this.canvas, { tabIndex: 0, className: "pickable" });
    this.canvas.addEventListener("pointerdown", (event) => this.onPick(...cellAt(event)));
    this.canvas.addEventListener("pointermove", (event) =>
      (event.buttons ? this.onPick : this.onPoint)?.(...cellAt(event)),
    );
    this.canvas.addEventListener("pointerleave", () => state.set({})); // which shows the picked cell again
    this.canvas.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      const [[row, column], [down, right]] = [this.marks[0] ?? [0, 0], ARROWS[event.key]];
      this.onPick(clamp(row + down, this.rows), clamp(column + right, this.columns));
    });
  }

  /** A row may be shorter than the first. The scale ends at `limit`. */
  show(values, kind, limit = largest(values)) {
    Object.assign(this, { values, image: null, colourOf: scale(kind, limit) });
    [this.rows, this.columns] = [values.length, values[0].length];
    this.legend.hidden = !this.hasLegend;
    this.legend.show(this.colourOf);
    this.draw();
    return this;
  }

  showCanvas(image) {
    Object.assign(this, { image, rows: image.height, columns: image.width });
    this.draw();
    return this;
  }

  /** Outline rectangles of [top, left, rows, columns]. */
  mark(...marks) {
    this.marks = marks;
    if (this.rows) this.draw();
  }

  draw() {
    this.axisLabels.forEach((label, side) => (label.textContent = this.axes[side]));
    const cell =
      SHARPNESS * Math.min(this.largestCell, this.size / Math.max(this.rows, this.columns));
    Object.assign(this.canvas, {
      width: Math.ceil(cell * this.columns),
      height: Math.ceil(cell * this.rows),
    });
    this.canvas.style.width = `${this.canvas.width / SHARPNESS}px`;
    const context = this.canvas.getContext("2d");
    context.imageSmoothingEnabled = false;
    if (this.image) context.drawImage(this.image, 0, 0, this.canvas.width, this.canvas.height);
    else this.drawCells(context, cell);
    Object.assign(context, { strokeStyle: "#dce1e8", lineWidth: SHARPNESS });
    context.strokeRect(1, 1, this.canvas.width - 2, this.canvas.height - 2);
    Object.assign(context, {
      strokeStyle: MARK,
      lineWidth: (cell < 10 * SHARPNESS ? 1.5 : 2.5) * SHARPNESS,
    });
    for (const [top, left, rows = 1, columns = 1] of this.marks) {
      context.strokeRect(left * cell + 2, top * cell + 2, columns * cell - 4, rows * cell - 4);
    }
  }

  drawCells(context, cell) {
    const hasRoomForNumbers = cell >= 32 * SHARPNESS;
    const gap = cell >= 10 * SHARPNESS ? -1 : 1;
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    context.font = `${Math.min(0.3 * cell, 14 * SHARPNESS)}px system-ui, sans-serif`;
    this.values.forEach((line, row) =>
      line.forEach((value, column) => {
        const colour = this.colourOf(value);
        context.fillStyle = css(colour);
        context.fillRect(column * cell, row * cell, cell + gap, cell + gap);
        if (!hasRoomForNumbers) return;
        context.fillStyle = colour[1] < 125 ? "white" : "#1c2430";
        context.fillText(
          format(value, Math.abs(value) < 10 ? 2 : 3),
          (column + 0.5) * cell,
          (row + 0.5) * cell,
          cell - 6,
        );
      }),
    );
  }
}
