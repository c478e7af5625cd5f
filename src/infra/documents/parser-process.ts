// Answers one question about one document. It is a process of its own, so that its time, its memory and its reach are bounded.
import { sheetsOf, textOf } from './readers.js';
import { type Answer, MAX_CHARACTERS, type Question, Refusal, TOO_LONG } from './reading.js';

async function answerTo(question: Question): Promise<Answer> {
  const bytes = Buffer.from(question.bytes);
  try {
    if (question.wants === 'sheets') return { sheets: await sheetsOf(bytes) };
    if (question.wants === 'picture')
      return { picture: await (await import('./pdf/index.js')).pdfPicture(bytes, question.page) };
    const { text, ...rest } = await textOf(bytes, question.format);
    const cut = text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}\n${TOO_LONG}` : text;
    return { text: { ...rest, text: cut.toWellFormed().replaceAll('\0', '') } };
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    return { fault: (error instanceof Error ? error.message : String(error)).slice(0, 300).toWellFormed() };
  }
}

process.once('message', async (question: Question) => process.send?.(await answerTo(question)));
process.on('disconnect', () => process.exit());
