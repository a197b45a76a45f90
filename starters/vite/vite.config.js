// Not minified, so that the stack of an error in a browser can be read.
export default { build: { minify: false, target: "es2022" } };
