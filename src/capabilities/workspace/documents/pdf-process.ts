// Reads the text of one PDF with PDFium in WebAssembly. It is a process of its own, so that its time and memory are bounded.
import { PDFiumLibrary } from '@hyzyla/pdfium';

const MAX_CHARACTERS = 8_000_000;

process.once('message', async (bytes: Uint8Array) => {
  try {
    let text = '';
    for (const page of (await (await PDFiumLibrary.init()).loadDocument(bytes)).pages()) {
      text += `--- Page ${page.number + 1} ---\n${page.getText().trim() || '(no text: it may be a scan)'}\n`;
      if (text.length > MAX_CHARACTERS) break;
    }
    process.send?.({ text });
  } catch (error) {
    process.send?.({ fault: error instanceof Error ? error.message : String(error) });
  }
});
process.on('disconnect', () => process.exit());
