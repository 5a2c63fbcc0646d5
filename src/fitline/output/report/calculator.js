// Predicts as predict_interval does, from the JSON that calculator.py writes.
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

  // The slots that a row fills, as [slot, value], the level it has in the last block, and the steps that give no known level.
  function designRow(values) {
    const results = [];
    for (const [name, first, second] of model.steps) {
      if (name === "input") results.push(values[first]);
      else if (name === "gap") results.push([Number(!fields[first].value.trim()), 0]);
      else if (name === "level") results.push([second[fields[first].selectedIndex], 0]);
      else if (name === "number") results.push([Number(first), 0]);
      else results.push(OPERATIONS[name]?.(results[first], results[second]) ?? [Math[name](results[first][0]), 0]);
    }
    let code = 0;
    const unknown = [];
    const row = model.blocks.map(({ slot, numbers, factors }) => {
      code = factors.reduce((sum, { input, step, values }) => {
        const level = values ? values.indexOf(results[step][0]) : fields[input].selectedIndex;
        if (level < 0) unknown.push(step);
        return sum * (values ?? fields[input]).length + Math.max(level, 0);
      }, 0);
      return [slot + code, numbers.map((step) => results[step]).reduce(times, ONE)];
    });
    return { row, code, unknown, results };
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
    const tabled = model.criticals[byId("level")?.selectedIndex] ?? NaN;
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

  // Ways to write a number, as [pattern, mark between thousands, decimal mark].
  const NOTATIONS = [
    [/^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i, "", "."],
    [/^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/, ",", "."],
    [/^(\d+,\d*|,\d+)(e[+-]?\d+)?$/i, "", ","],
    [/^[1-9]\d{0,2}(\.\d{3})+(,\d*)?$/, ".", ","],
    [/^[1-9]\d{0,2}( \d{3})+([.,]\d*)?$/, " ", ","],
  ];

  // A number as { value, remark }, or { fault }. `grouped` says that the field's own range is printed with commas.
  function readNumber(typed, grouped) {
    const [, sign, text] = typed.normalize("NFKC").trim().replace(/\s/g, " ").replaceAll("−", "-").match(/^([+-]?)(.*)$/);
    if (!text) return { fault: "Enter a number." };
    const readings = NOTATIONS.filter(([pattern]) => pattern.test(text))
      .map(([, thousands, point]) => Number(sign + text.replaceAll(thousands, "").replace(point, ".")));
    const [value, other] = readings;
    if (!readings.length) return { fault: "This is not a number. Type one such as 10.5, with no unit." };
    if (!Number.isFinite(value)) return { fault: "This number is too large." };
    if (NOTATIONS[0][0].test(text)) return { value, remark: grouped && value !== (other ?? value) && `Read as ${value}.` };
    if (other !== undefined && !grouped) return { fault: `This could be ${value} or ${other}. Type the one you mean.` };
    return { value, remark: `Read as ${value}.` };
  }

  function read(input, field) {
    if (input.values) {
      const abridged = field.selectedOptions[0].textContent !== field.value;
      return { pair: [input.values[field.selectedIndex] ?? 0, 0], remark: abridged && field.value };
    }
    if ("fill" in input && !field.value.trim() && !field.validity.badInput) {
      return { pair: [input.fill, 0], remark: "Left blank, so it is filled as in the fit." };
    }
    if (input.date) {
      const fault = Number.isNaN(field.valueAsNumber) && "Enter a whole date that is in the calendar.";
      return { pair: over([field.valueAsNumber, 0], [86400000, 0]), fault };
    }
    const entry = readNumber(field.value, byId(`${field.id}-hint`).textContent.includes(","));
    return { ...entry, pair: [entry.value ?? NaN, 0] };
  }

  const isLeaf = (step) => ["input", "gap", "level", "number"].includes(model.steps[step][0]);
  const operands = (step) => (isLeaf(step) ? [] : model.steps[step].slice(1));

  // The fields that each step depends on.
  const sources = [];
  model.steps.forEach(([name, first], step) => {
    sources.push(isLeaf(step) && name !== "number" ? [first] : [...new Set(operands(step).flatMap((one) => sources[one]))]);
  });

  // Why a step has no finite value, as [fields to blame, reason]: from the first operation that lost it.
  function causes(step, results, seen) {
    if (seen.has(step) || Number.isFinite(results[step][0])) return [];
    seen.add(step);
    const lost = operands(step).filter((one) => !Number.isFinite(results[one][0]) && sources[one].length);
    if (lost.length || isLeaf(step)) return lost.flatMap((one) => causes(one, results, seen));
    const [name, first, second] = model.steps[step];
    const rule = (operand, action, need) => [[sources[operand], model.steps[operand][0] === "input"
      ? `The model ${action} this, so it must ${need}.`
      : `The model ${action} a value made from this, which must ${need} but is ${Number(results[operand][0].toPrecision(4))}.`]];
    if (name.startsWith("log")) return rule(first, "takes the logarithm of", name === "log1p" ? "be above -1" : "be above 0");
    if (name === "sqrt") return rule(first, "takes the square root of", "be 0 or more");
    if (name === "/" && !results[second][0]) return rule(second, "divides by", "not be 0");
    if (name === "^" && !results[first][0]) return rule(first, "takes a negative power of", "not be 0");
    if (name === "^" && Number.isNaN(results[step][0])) return rule(first, "takes a fractional power of", "be 0 or more");
    return [[sources[step], "This is too large for the model's formula."]];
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
    const output = byId(id);
    if (!output) return; // Not every method has every interval.
    output.textContent = formatted(value, halfWidth);
    output.dataset.value = value;
  }

  function isOutside({ range }, [value]) {
    const slack = range && 1e-14 * Math.max(...range.map(Math.abs));
    return Boolean(range) && (value < range[0] - slack || value > range[1] + slack);
  }

  function annotate(field, { fault, remark, outside }) {
    const note = byId(`${field.id}-note`);
    note.textContent = [remark, fault || (outside && "Outside the range of the data.")].filter(Boolean).join(" ");
    field.parentNode.dataset.state = fault ? "fault" : outside ? "outside" : "";
    field.setAttribute("aria-invalid", Boolean(fault));
  }

  function update() {
    const entries = model.inputs.map((input, place) => read(input, fields[place]));
    const values = entries.map(({ pair }) => pair);
    const blame = (places, fault) => places.forEach((place) => (entries[place].fault ||= fault));
    const { row, code, unknown, results } = designRow(values), seen = new Set();
    for (const step of [...model.blocks.flatMap(({ numbers }) => numbers), ...model.offsets, ...unknown]) {
      for (const cause of causes(step, results, seen)) blame(...cause);
    }
    for (const step of unknown.filter((one) => sources[one].every((place) => !entries[place].fault))) {
      blame(sources[step], "This falls in a group that the model was not fitted on.");
    }
    const added = model.offsets.reduce((sum, step) => sum + results[step][0], 0);
    const ownWeight = model.weighted && model.weight === null;
    const defined = !entries.slice(0, entries.length - ownWeight).some(({ fault }) => fault) && !unknown.length;
    const fit = defined ? applied(row, model.line)[0] + model.offset + added : NaN;
    const weight = model.weighted ? (results[model.weight] ?? values.at(-1))[0] : 1;
    if (ownWeight && !(weight > 0)) blame([entries.length - 1], "The weight must be above 0.");
    else if (defined && !(weight > 0)) blame(sources[model.weight], "The weight made from this must be above 0.");
    const variance = meanVariance(row, code), noise = (model.variance ?? NaN) / weight;
    const mean = critical(row, variance, 0) * Math.sqrt(variance);
    const prediction = weight > 0 ? critical(row, variance, noise) * Math.sqrt(variance + noise) : NaN;

    const showAll = (centre, prefix, scale) => {
      const halfWidth = scale(fit + mean) - scale(fit);
      show(centre, scale(fit), halfWidth);
      for (const [end, sign] of [["lower", -1], ["upper", 1]]) {
        show(`${prefix}prediction-${end}`, scale(fit + sign * prediction), halfWidth);
        show(`${prefix}mean-${end}`, scale(fit + sign * mean), halfWidth);
      }
    };
    showAll("predicted", "", (value) => value);
    const { logarithm } = model;
    if (logarithm) showAll("unlogged", "unlogged-", (value) => Math.exp(value * logarithm.rate) - logarithm.added);

    entries.forEach((entry, place) => {
      entry.outside = isOutside(model.inputs[place], entry.pair);
      annotate(fields[place], entry);
    });
    const named = (key) => model.inputs.filter((_, place) => entries[place][key]).map(({ name }) => name).join(", ");
    const notes = [];
    if (named("fault")) notes.push(`Check ${named("fault")}.`);
    else if (!Number.isFinite(fit)) notes.push("These values are too large for the model's formula.");
    else if (Number.isNaN(mean) && model.criticals.length) notes.push("The data gives no interval here.");
    if (defined && named("outside")) notes.push(`Extrapolating in ${named("outside")}: the model may not hold.`);
    byId("calculator-note").textContent = notes.join(" ");
  }

  for (const event of ["input", "change"]) document.querySelector(".calculator").addEventListener(event, update);
  addEventListener("pageshow", update);
  update();
})();
