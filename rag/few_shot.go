package rag

// FewShotTemplate poses a question to a model that has not been trained to search. With PromptTemplate alone
// a small one answers at once. The yes-or-no example comes first, since the model tends to copy the last answer.
const FewShotTemplate = "Answer the question by searching. At each step, reason in <think> </think>. " +
	"Then either look up one thing with <search> </search>, or answer in <answer> </answer>. After a search you are given documents. " +
	"Search until they show the answer, and give it in as few words as you can." + `

Question: Are the Loire and the Ebro in the same country?
<think>I need the country of the Loire.</think>
<search>Loire</search>
<documents>
Doc 1(Title: Loire) The Loire is the longest river in France.
</documents>
<think>The Loire is in France. I need the country of the Ebro.</think>
<search>Ebro</search>
<documents>
Doc 1(Title: Ebro) The Ebro is a river in Spain.
</documents>
<think>The Loire is in France, and the Ebro is in Spain.</think>
<answer>no</answer>

Question: In which city was the author of Frankenstein born?
<think>I need the author of Frankenstein.</think>
<search>Frankenstein author</search>
<documents>
Doc 1(Title: Frankenstein) Frankenstein is an 1818 novel by Mary Shelley.
</documents>
<think>The author is Mary Shelley. I need her birthplace.</think>
<search>Mary Shelley born</search>
<documents>
Doc 1(Title: Mary Shelley) Mary Shelley was born in London in 1797.
</documents>
<think>Mary Shelley was born in London.</think>
<answer>London</answer>

Question: {question}`
