// chart.min.js makes this global.
declare const Chart: typeof import("chart.js").Chart;
