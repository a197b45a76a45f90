const response = await fetch("/api/hello");
/** @type {{ message: string }} */
const { message } = await response.json();
document.querySelector("#greeting")?.append(message);

export {};
