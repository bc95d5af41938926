/** A failure that the page explains: what happened, then what to do about it. */
export class Problem extends Error {
  constructor(title, detail, { canType = false } = {}) {
    super(title);
    this.detail = detail;
    this.canType = canType; // the call would work without a microphone
  }
}
