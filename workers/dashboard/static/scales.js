// A scale covers some values. It gives round ticks, and each value's place from 0 to 1.

function between(ticks, warp = (value) => value) {
  const [low, high] = [warp(ticks[0]), warp(ticks.at(-1))];
  return { ticks, place: (value) => (warp(value) - low) / (high - low) };
}

const run = (first, last, make) =>
  Array.from({ length: last - first + 1 }, (_, i) => make(first + i));

/** No narrower than `least`, or than a share of the values, so that a tremor does not fill it. */
export const linear =
  ({ fromZero = true, least = 0, share = 0 } = {}) =>
  (values) => {
    const [low, high] = [fromZero ? 0 : Math.min(...values), Math.max(...values)];
    const width = Math.max(high - low, least, share * high) || 1;
    const decade = 10 ** Math.floor(Math.log10(width / 3));
    const step = decade * [1, 2, 5, 10].find((times) => times * decade >= width / 3);
    const first = Math.floor(low / step);
    const last = Math.max(Math.ceil(high / step - 1e-9), first + Math.round(width / step));
    return between(run(first, last, (i) => i * step));
  };

export function logarithmic(values) {
  const first = Math.floor(Math.log10(Math.min(...values)));
  const last = Math.max(Math.ceil(Math.log10(Math.max(...values))), first + 1);
  return between(
    run(first, last, (power) => 10 ** power),
    Math.log10,
  );
}

/** Logarithmic, but from zero: a bulk load does not flatten everything else. */
export function bursty(values) {
  const highest = Math.max(...values);
  if (highest <= 100) return linear({ least: 3 })(values);
  return between(
    [0, ...run(1, Math.ceil(Math.log10(highest)), (power) => 10 ** power)],
    Math.log1p,
  );
}
