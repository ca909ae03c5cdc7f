import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dashboard/static/xterm/", ".tools/", "dist/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      // Terminal output is made of control characters.
      "no-control-regex": "off",
    },
  },
  { files: ["dashboard/static/**"], languageOptions: { globals: globals.browser } },
  // Tests run in Node, and hand some of their functions to the browser.
  { files: ["integration/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
