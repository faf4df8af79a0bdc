// Figures as people read them. A missing one is a dash.

const known = (write) => (value) => (Number.isFinite(value) ? write(value) : "–");
const style = (options) => known(new Intl.NumberFormat("en", options).format);

export const whole = style({ maximumFractionDigits: 0 });
export const percent = style({ style: "percent", maximumFractionDigits: 1 });
export const compact = style({ notation: "compact", maximumSignificantDigits: 4 });
const plain = style({ maximumSignificantDigits: 3 });
const tiny = style({ notation: "scientific", maximumSignificantDigits: 2 });

export const figure = (value) => (value && value < 1e-4 ? tiny(value).toLowerCase() : plain(value));
export const equation = (name, value) => `${name}\u00a0=\u00a0${figure(value)}`;
export const epsilonDelta = ({ epsilon, delta }) =>
  `${equation("ε", epsilon)}, ${equation("δ", delta)}`;
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

const UNITS = [
  ["d", 86400, 2],
  ["h", 3600, 2],
  ["min", 60, 2],
  ["s", 1, 1],
  ["ms", 1e-3, 1],
];
const unitOf = (seconds) =>
  UNITS.find(([, size, least]) => seconds >= size * least) ?? ["µs", 1e-6];

export const duration = known((seconds) => {
  const [unit, size] = unitOf(seconds);
  return `${plain(seconds / size)} ${unit}`;
});

export function timeLeft(seconds) {
  const [unit, size] = unitOf(Math.max(seconds, 1));
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const clock = (date) => date.toLocaleTimeString("en-GB");

/** In the reader's time zone, with the day unless it is today. */
export function moment(stamp) {
  const date = new Date(stamp);
  const today = date.toDateString() === new Date().toDateString();
  return today
    ? clock(date)
    : date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

/** With its day and zone, since it may be passed on to someone elsewhere. */
export const deadline = (stamp) =>
  new Date(stamp).toLocaleString("en-GB", {
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    timeZoneName: "short",
  });
