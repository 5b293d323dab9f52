import js from "@eslint/js";
import globals from "globals";

const page = "cli/channels/phone/page";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { ignores: [`${page}/**`], languageOptions: { globals: globals.node } },
  { files: [`${page}/**/*.js`], languageOptions: { globals: globals.browser } },
];
