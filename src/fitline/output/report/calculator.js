// Predicts as predict_interval does, from the JSON that output/contents/calculator.py writes.
// Values are [high, low] pairs of doubles, because the columns of a raw polynomial cancel almost entirely.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  const model = JSON.parse(byId("model").textContent);
  const fields = model.inputs.map((_, place) => byId(`input-${place}`));

  function twoSum(a, b) {
    const high = a + b, part = high - a;
    return Number.isFinite(high) ? [high, a - (high - part) + (b - part)] : [high, 0];
  }
  function halves(a) {
    const scaled = a * 134217729, high = scaled - (scaled - a);
    return [high, a - high];
  }
  function plus(a, b) {
    const [high, low] = twoSum(a[0], b[0]);
    return twoSum(high, low + (a[1] + b[1]));
  }
  function times(a, b) {
    const high = a[0] * b[0], [ah, al] = halves(a[0]), [bh, bl] = halves(b[0]);
    const low = ah * bh - high + ah * bl + al * bh + al * bl + (a[0] * b[1] + a[1] * b[0]);
    return twoSum(high, Number.isFinite(low) ? low : 0);
  }
  function over(a, b) {
    const first = a[0] / b[0], rest = plus(a, times([-first, 0], b))[0] / b[0];
    return twoSum(first, Number.isFinite(rest) ? rest : 0);
  }
  const negated = (a) => [-a[0], -a[1]];
  const minus = (a, b) => plus(a, negated(b));
  const ONE = [1, 0];
  const OPERATIONS = { "+": plus, "-": minus, "*": times, "/": over, "^": (a, b) => [a[0] ** b[0], 0], negate: negated };
  const TESTS = {
    "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b,
    "==": (a, b) => a === b, "!=": (a, b) => a !== b, "&": (a, b) => a !== 0 && b !== 0, "|": (a, b) => a !== 0 || b !== 0,
  };
  for (const [sign, test] of Object.entries(TESTS)) {
    OPERATIONS[sign] = ([a], [b]) => [Number.isNaN(a) || Number.isNaN(b) ? NaN : Number(test(a, b)), 0];
  }

  // The slots that a row fills, as [slot, value], and the level it has in the last block.
  function designRow(values) {
    const results = [];
    for (const [name, first, second] of model.steps) {
      if (name === "input") results.push(values[first]);
      else if (name === "level") results.push([second[fields[first].selectedIndex], 0]);
      else if (name === "number") results.push([Number(first), 0]);
      else results.push(OPERATIONS[name]?.(results[first], results[second]) ?? [Math[name](results[first][0]), 0]);
    }
    let code = 0, known = true;
    const row = model.blocks.map(({ slot, numbers, factors }) => {
      code = factors.reduce((sum, { input, step, values }) => {
        const level = values ? values.indexOf(results[step][0]) : fields[input].selectedIndex;
        known &&= level >= 0;
        return sum * (values ?? fields[input]).length + Math.max(level, 0);
      }, 0);
      return [slot + code, numbers.map((step) => results[step]).reduce(times, ONE)];
    });
    return { row, code, known, results };
  }

  // The shifted row times a matrix of words x slots x columns.
  function applied(row, { shift, matrix }) {
    const shifted = row.map(([slot, value]) => [slot, minus(value, [shift[slot] ?? 0, 0])]);
    return matrix[0][0].map((_, column) => {
      const entry = (slot) => [matrix[0][slot][column], matrix[1]?.[slot][column] ?? 0];
      return shifted.reduce((sum, [slot, value]) => plus(sum, times(value, entry(slot))), [0, 0])[0];
    });
  }

  const dot = (a, b) => a.reduce((sum, value, place) => sum + value * b[place], 0);

  // As Covariance.of_predictions. A row is `within`, and `own` in the place of its eliminated level.
  function meanVariance(row, code) {
    const within = applied(row, model.whiten), own = model.eliminated ? model.eliminated[code] ** -0.5 : 0;
    const unit = dot(within, within) + own * own, classical = (model.variance ?? NaN) * unit;
    if (!model.meat) return classical;
    const through = (meat) =>
      dot(within, meat.within.map((line) => dot(line, within))) +
      (own && own * (2 * dot(within, meat.cross[code]) + own * meat.diagonal[code]));
    const robust = through(model.meat), undefinedPart = model.leverageOne ? through(model.leverageOne) : 0;
    return robust >= model.vanishing * classical && undefinedPart <= model.vanishing * unit ? robust : NaN;
  }

  // As Covariance.df_of_predictions and df_with_noise, and then the quantile of t.
  function critical(row, variance, noise) {
    const tabled = model.criticals[byId("level").selectedIndex] ?? NaN;
    if (!model.degrees) return tabled;
    const { mean, covariance, usual } = model.degrees, within = applied(row, model.whiten);
    const form = (matrix, vector) => dot(vector, matrix.map((line) => dot(line, vector)));
    const pairs = within.flatMap((a, i) => within.slice(i).map((b, j) => (j ? 2 : 1) * a * b));
    const own = (2 * form(mean, within) ** 2) / form(covariance, pairs);
    const df = Math.min((variance + noise) ** 2 / (variance ** 2 / own + noise ** 2 / usual), Math.max(own, usual));
    const place = (tabled.length - 1) / df, first = Math.min(Math.max(Math.floor(place) - 1, 0), tabled.length - 4);
    const nodes = [0, 1, 2, 3].map((step) => first + step);
    const share = (node) => nodes.reduce((all, other) => (other === node ? all : (all * (place - other)) / (node - other)), 1);
    return Math.exp(dot(nodes.map(share), nodes.map((node) => tabled[node])));
  }

  function read(input, field) {
    if (input.values) return [input.values[field.selectedIndex] ?? 0, 0];
    return input.date ? over([field.valueAsNumber, 0], [86400000, 0]) : [field.valueAsNumber, 0];
  }

  // Digits enough for the narrower interval to show, even beside a large offset.
  function formatted(value, halfWidth) {
    if (!Number.isFinite(value)) return "n/a";
    const size = Math.abs(value), extra = Math.floor(Math.log10(size / halfWidth));
    const digits = Math.min(15, Math.max(5, Number.isFinite(extra) ? extra + 3 : 8, Math.ceil(Math.log10(size))));
    if (size && (size < 1e-5 || size >= 1e15)) return value.toExponential(Math.min(digits, 8) - 1);
    return value.toLocaleString("en-US", { minimumSignificantDigits: digits, maximumSignificantDigits: digits });
  }

  function show(id, value, halfWidth) {
    byId(id).textContent = formatted(value, halfWidth);
    byId(id).dataset.value = value;
  }

  function extrapolated(values) {
    return model.inputs.filter(({ range }, place) => {
      const slack = range && 1e-14 * Math.max(...range.map(Math.abs)), value = values[place][0];
      const outside = Boolean(range) && (value < range[0] - slack || value > range[1] + slack);
      return fields[place].classList.toggle("outside", outside);
    });
  }

  function update() {
    const values = model.inputs.map((input, place) => read(input, fields[place]));
    const names = (inputs) => inputs.map(({ name }) => name).join(", ");
    const empty = model.inputs.filter((_, place) => Number.isNaN(values[place][0]));
    const outside = extrapolated(values);
    const { row, code, known, results } = designRow(values);
    const weight = model.weighted ? (results[model.weight] ?? values.at(-1))[0] : 1;
    const added = model.offsets.reduce((sum, step) => sum + results[step][0], 0);
    const defined = known && Number.isFinite(added) && row.every(([, value]) => Number.isFinite(value[0]));
    const fit = defined ? applied(row, model.line)[0] + model.offset + added : NaN;
    const variance = meanVariance(row, code), noise = (model.variance ?? NaN) / weight;
    const mean = critical(row, variance, 0) * Math.sqrt(variance);
    const prediction = weight > 0 ? critical(row, variance, noise) * Math.sqrt(variance + noise) : NaN;

    show("predicted", fit, mean);
    for (const [end, sign] of [["lower", -1], ["upper", 1]]) {
      show(`prediction-${end}`, fit + sign * prediction, mean);
      show(`mean-${end}`, fit + sign * mean, mean);
    }
    if (model.logarithm) {
      const undo = (value) => Math.exp(value * model.logarithm), halfWidth = undo(fit + mean) - undo(fit);
      for (const [end, sign] of [["", 0], ["-lower", -1], ["-upper", 1]]) {
        show(`unlogged${end}`, undo(sign ? fit + sign * prediction : fit), halfWidth);
      }
    }

    const notes = [];
    if (empty.length) notes.push(`Enter a value for ${names(empty)}.`);
    else if (!known) notes.push("These values fall in a level that the model was not fitted on.");
    else if (!defined) notes.push("The formula is undefined at these values, as the logarithm of 0 is.");
    else if (!(weight > 0)) notes.push("The weight must be above 0.");
    else if (Number.isNaN(mean)) notes.push(model.criticals.length ? "The data gives no interval here." : "This method gives no intervals.");
    if (outside.length) notes.push(`Extrapolating: the data has no such value of ${names(outside)}, so the model may not hold.`);
    byId("calculator-note").textContent = notes.join(" ");
  }

  for (const event of ["input", "change"]) document.querySelector(".calculator").addEventListener(event, update);
  addEventListener("pageshow", update);
  update();
})();
