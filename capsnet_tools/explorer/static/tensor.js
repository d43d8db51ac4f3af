// A tensor's values, its slices, and sums over plain arrays.

export const ALL = null;

export const range = (length, start = 0) => Array.from({ length }, (_, place) => start + place);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const mean = (values) => sum(values) / values.length;
export const product = (values) => values.reduce((total, value) => total * value, 1);
export const dot = (first, second) => sum(first.map((value, place) => value * second[place]));
export const lengthOf = (vector) => Math.sqrt(dot(vector, vector));
export const most = (values) => values.reduce((a, b) => Math.max(a, b));
export const placeOfMost = (values) => values.indexOf(most(values));
export const placesByFalling = (values) =>
  range(values.length).sort((a, b) => values[b] - values[a]);

export class Tensor {
  constructor(data, shape) {
    Object.assign(this, { data, shape });
    this.strides = shape.map((_, axis) => product(shape.slice(axis + 1)));
  }

  offsetOf(index) {
    return index.reduce((offset, place, axis) => offset + place * this.strides[axis], 0);
  }

  indexAt(offset) {
    return this.shape.map((size, axis) => Math.floor(offset / this.strides[axis]) % size);
  }

  /** One value. Axes that are left out at the end are at 0. */
  at(...index) {
    return this.data[this.offsetOf(index)];
  }

  /** Nested arrays. Each axis gets a place, ALL, or [start, length]; those left out are at 0. */
  pick(...choices) {
    const from = (axis, offset) => {
      if (axis === choices.length) return this.data[offset];
      const choice = choices[axis] === ALL ? [0, this.shape[axis]] : choices[axis];
      const next = (place) => from(axis + 1, offset + place * this.strides[axis]);
      return Array.isArray(choice) ? range(choice[1], choice[0]).map(next) : next(choice);
    };
    return from(0, 0);
  }

  /** Of a tensor [1, rows, columns, maps]: each place's mean magnitude over the maps. */
  meanOfMaps() {
    const [, rows, columns, maps] = this.shape;
    const at = (start) => mean(this.data.subarray(start, start + maps).map(Math.abs));
    return range(rows).map((row) =>
      range(columns).map((column) => at(this.offsetOf([0, row, column]))),
    );
  }
}
