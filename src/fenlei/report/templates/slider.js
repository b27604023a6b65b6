const slider = document.querySelector("#slider input");
if (slider) {
  const steps = JSON.parse(document.getElementById("steps").textContent);
  const show = () => {
    const step = steps[slider.value];
    for (const cell of document.querySelectorAll("[data-step]")) cell.textContent = step[cell.dataset.step];
    slider.setAttribute("aria-valuetext", step.threshold);
  };
  slider.addEventListener("input", show);
  document.getElementById("slider").hidden = false;
  show();
}
