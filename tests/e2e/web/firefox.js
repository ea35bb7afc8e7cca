// Takes what the page saves, since Firefox's driver reports no downloads.
window.saved = [];
const blobs = {};
const createObjectURL = URL.createObjectURL;
URL.createObjectURL = (blob) => {
  const address = createObjectURL(blob);
  blobs[address] = blob;
  return address;
};
HTMLAnchorElement.prototype.click = async function () {
  saved.push({ name: this.download, contents: (await blobs[this.href].bytes()).toBase64() });
};
